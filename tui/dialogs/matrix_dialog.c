/* What the probe measured inside this session's sandbox and inside each row, with the evidence. */
#include "base/units.h"
#include "tui/dialogs/dialogs.h"
#include "tui/dialogs/matrix_job.h"

enum { NAME_COLS = 15, CELL_COLS = 11, TRANSPORT_COLS = 5 };

static const char *const cells[] = { "filesystem", "network", "kernel", "privilege" };

static void add_verdict(const json_t *cell, struct line *out)
{
	bool weak = js_bool(cell, "weak"), bare = js_is(cell, "transport", "bare");

	line_addf(out, weak ? TONE_ALARM : TONE_BOLD, "%s%s", weak ? "!" : "",
		  js_str(cell, "verdict", "unknown"));
	/* Where the agent has the host's whole filesystem, the workspace is the least of it. */
	if (js_str(cell, "transport", NULL) && !js_is(cell, "via", "direct")) {
		line_add(out, TONE_PLAIN, " ");
		line_addf(out, bare ? TONE_ALARM : TONE_PLAIN, "%s%s", bare ? "!" : "",
			  js_str(cell, "transport", ""));
	}
}

static void start_column(struct line *l, size_t column)
{
	line_add(l, TONE_PLAIN, " ");
	line_fill(l, TONE_PLAIN, ' ',
		  NAME_COLS + (int)column * CELL_COLS + (column ? TRANSPORT_COLS : 0));
}

static void write_row(const char *name, json_t *measured, struct page *page)
{
	struct line l = { 0 }, right = { 0 };

	line_add(&l, TONE_ACCENT, name);
	start_column(&l, 0);
	if (js_str(measured, "reason", NULL)) {
		line_addf(&l, TONE_DIM, "✗ %s", js_str(measured, "reason", ""));
	} else if (!json_object_get(measured, cells[0])) {
		line_add(&l, TONE_DIM, "measuring…");
	} else {
		for (size_t i = 0; i < COUNT(cells); i++) {
			if (i > 0)
				start_column(&l, i);
			add_verdict(json_object_get(measured, cells[i]), &l);
		}
		if (js_bool(measured, "emulated"))
			line_add(&l, TONE_WARN, ", emulated");
	}
	if (number_of(measured, "start_ms"))
		line_addf(&right, TONE_DIM, "%lld ms", number_of(measured, "start_ms"));
	line_spread(&l, &right, page->width);
	page_add(page, &l, measured ? measured : json_null());
}

static void build(struct app *app, struct dialog *s)
{
	const json_t *rows = matrix_job_rows(app);
	struct line start = { 0 };

	line_add(&s->heading, TONE_DIM, "row");
	for (size_t i = 0; i < COUNT(cells); i++) {
		start_column(&s->heading, i);
		line_add(&s->heading, TONE_DIM, cells[i]);
	}
	line_add(&start, TONE_DIM, "start");
	line_spread(&s->heading, &start, s->page.width);
	write_row("this session", app->topics[TOPIC_ISOLATION], &s->page);
	for (int i = 0; i < count_of(rows); i++)
		write_row(js_str(item_at(rows, i), "row", ""), item_at(rows, i), &s->page);
}

static void write_cell(const json_t *cell, const char *name, struct page *page)
{
	struct line l = { 0 };

	if (!cell)
		return;
	add_verdict(cell, &l);
	if (js_str(cell, "via", NULL))
		line_addf(&l, TONE_PLAIN, " via %s", js_str(cell, "via", ""));
	line_add(&l, TONE_PLAIN, ": ");
	line_add_member(&l, TONE_PLAIN, cell, "evidence");
	page_field(page, name, &l);
}

static void write_reach(const json_t *tries, const char *result, enum tone tone, struct page *page)
{
	struct line l = { 0 };

	for (int i = 0; i < count_of(tries); i++)
		if (js_is(item_at(tries, i), "result", result))
			line_addf(&l, tone, "%s%s", l.count ? ", " : "",
				  js_str(item_at(tries, i), "what", ""));
	page_field(page, result, &l);
}

static void write_limits(const json_t *limits, struct page *page)
{
	struct line l = { 0 };

	if (number_of(limits, "memory"))
		line_addf(&l, TONE_PLAIN, "%s of memory",
			  units_show_size(number_of(limits, "memory")).text);
	if (number_of(limits, "pids"))
		line_addf(&l, TONE_PLAIN, "%s%lld processes", l.count ? ", " : "",
			  (long long)number_of(limits, "pids"));
	if (number_of(limits, "millicores"))
		line_addf(&l, TONE_PLAIN, "%s%g CPUs", l.count ? ", " : "",
			  (double)number_of(limits, "millicores") / 1000);
	if (number_of(limits, "io"))
		line_addf(&l, TONE_PLAIN, "%s%s/s of I/O", l.count ? ", " : "",
			  units_show_size(number_of(limits, "io")).text);
	if (number_of(limits, "disk_floor"))
		line_addf(&l, TONE_PLAIN, "%sleaves %s of the disk free", l.count ? ", " : "",
			  units_show_size(number_of(limits, "disk_floor")).text);
	page_field(page, "limits", &l);
}

static void describe(UNUSED struct app *app, struct dialog *s, json_t *measured)
{
	page_member(&s->detail, js_str(measured, "row", ""), TONE_PLAIN, measured,
		    js_str(measured, "engine", NULL) ? "engine" : "summary");
	page_member(&s->detail, "unavailable", TONE_WARN, measured, "reason");
	write_limits(json_object_get(measured, "limits"), &s->detail);
	write_reach(json_object_get(measured, "reach"), "reached", TONE_BAD, &s->detail);
	for (size_t i = 0; i < COUNT(cells); i++)
		write_cell(json_object_get(measured, cells[i]), cells[i], &s->detail);
	write_reach(json_object_get(measured, "reach"), "blocked", TONE_GOOD, &s->detail);
	page_member(&s->detail, "snapshots", TONE_PLAIN, measured, "snapshots");
}

static bool act(struct app *app, UNUSED struct dialog *s, enum action action, UNUSED json_t *item)
{
	if (action == ACTION_OPEN)
		matrix_job_forget(app);
	return action == ACTION_OPEN;
}

static const struct hint hints[] = {
	{ ACTION_CLOSE, "back" },
	{ ACTION_DOWN, "next row" },
	{ ACTION_PAGE_DOWN, "more evidence" },
	{ ACTION_OPEN, "measure again" },
	{ 0 },
};

const struct dialog_kind matrix_dialog = {
	.title = "matrix",
	.hints = hints,
	.key = { "row" },
	.build = build,
	.describe = describe,
	.act = act,
};
