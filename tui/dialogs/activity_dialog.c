/*
 * The sandbox's processes, the commands that were started, and the system calls that were blocked.
 */
#include "base/units.h"
#include "tui/dialogs/dialogs.h"

enum { DEPTH_MAX = 16, RECENT_MAX = 200 };

static void write_process(const json_t *process, int depth, struct page *page)
{
	struct line l = { 0 }, right = { 0 };

	line_addf(&l, TONE_DIM, "%7lld  %*s%s", number_of(process, "pid"), 2 * MAX(depth - 1, 0),
		  "", depth ? "└ " : "");
	line_add_member(&l, TONE_PLAIN, process, "command");
	if (number_of(process, "memory"))
		line_add(&right, TONE_DIM, units_show_size(number_of(process, "memory")).text);
	line_spread(&l, &right, page->width);
	page_add(page, &l, NULL);
}

static bool has_parent(const json_t *all, const json_t *process)
{
	for (int i = 0; i < count_of(all); i++)
		if (item_at(all, i) != process &&
		    number_of(item_at(all, i), "pid") == number_of(process, "parent"))
			return true;
	return false;
}

/* Each is written once, whatever the sandbox says of parents. */
static void write_tree(const json_t *all, int index, int depth, bool *written, struct page *page)
{
	const json_t *process = item_at(all, index);

	written[index] = true;
	write_process(process, depth, page);
	for (int i = 0; i < count_of(all) && depth < DEPTH_MAX; i++)
		if (!written[i] &&
		    number_of(item_at(all, i), "parent") == number_of(process, "pid"))
			write_tree(all, i, depth + 1, written, page);
}

static void write_processes(const json_t *all, struct page *page)
{
	AUTO_FREE bool *written = xcalloc(json_array_size(all) + 1, sizeof *written);

	for (int pass = 0; pass < 2; pass++)
		for (int i = 0; i < count_of(all); i++)
			if (!written[i] && (pass || !has_parent(all, item_at(all, i))))
				write_tree(all, i, 0, written, page);
}

static void write_events(const json_t *all, struct page *page)
{
	for (int i = count_of(all) - 1; i >= MAX(count_of(all) - RECENT_MAX, 0); i--) {
		const json_t *event = item_at(all, i);
		struct line l = { 0 }, right = { 0 };

		line_add_time(&l, TONE_DIM, js_str(event, "time", NULL));
		line_add(&l, TONE_PLAIN, " ");
		if (js_str(event, "call", NULL))
			line_addf(&l, TONE_BAD, "✗ %s  ", js_str(event, "call", ""));
		line_add_member(&l, TONE_PLAIN, event, "command");
		if (number_of(event, "count") > 1)
			line_addf(&right, TONE_DIM, "×%lld", number_of(event, "count"));
		line_spread(&l, &right, page->width);
		page_add(page, &l, NULL);
	}
}

static void build(struct app *app, struct dialog *s)
{
	static const struct {
		const char *key, *title;
		void (*write)(const json_t *all, struct page *page);
	} sections[] = {
		{ "processes", "Processes", write_processes },
		{ "blocked", "System calls blocked", write_events },
		{ "commands", "Commands started, newest first", write_events },
	};

	if (!app->topics[TOPIC_ACTIVITY])
		page_say(&s->page, TONE_DIM, "Looking…");
	for (size_t i = 0; i < COUNT(sections) && app->topics[TOPIC_ACTIVITY]; i++) {
		const json_t *all = json_object_get(app->topics[TOPIC_ACTIVITY], sections[i].key);

		page_say(&s->page, TONE_BOLD, "%s", sections[i].title);
		if (count_of(all))
			sections[i].write(all, &s->page);
		else
			page_say(&s->page, TONE_DIM, "%s",
				 json_is_array(all) ? "None" : "This row cannot see them");
		page_gap(&s->page);
	}
}

const struct dialog_kind activity_dialog = { .title = "activity",
					     .topic = "activity",
					     .build = build };
