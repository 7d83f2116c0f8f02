/* The board's rows: the queue of requests, and then a table that fits the window. */
#include <string.h>

#include "tui/board/private.h"
#include "tui/board/roster.h"
#include "tui/board/roster_remote.h"
#include "tui/widgets/session_text.h"

enum column { NAME, ACTIVITY, AGENT, BRANCH, CHANGES, TOKENS, CHECK, TASK, COLUMNS };
enum { MARK_COLS = 2, GAP_COLS = 2, TASK_COLS_MIN = 12, CELL_COLS_MAX = 28, NARROW_COLS = 110 };

struct table {
	int widths[COLUMNS]; /* 0 for a column that is left out. */
	bool narrow;
};

enum tone board_activity_tone(const json_t *record)
{
	if (js_is(record, "activity", "waiting"))
		return TONE_WARN;
	if (js_is(record, "activity", "working"))
		return TONE_ACCENT;
	return number_of(record, "status") && js_is(record, "activity", "done") ? TONE_BAD
										: TONE_DIM;
}

enum tone board_check_tone(const json_t *record)
{
	const json_t *check = json_object_get(record, "check");

	if (js_bool(check, "stale") || js_is(check, "result", "stopped"))
		return TONE_DIM;
	if (js_is(check, "result", "running"))
		return TONE_ACCENT;
	return js_is(check, "result", "passed") ? TONE_GOOD : TONE_BAD;
}

static void add_changes(const struct table *t, const json_t *record, struct line *out)
{
	const json_t *changes = json_object_get(record, "changes");
	long long files = number_of(changes, "files");
	bool has_lines = number_of(changes, "added") || number_of(changes, "removed");

	if (files && (!t->narrow || !has_lines))
		line_addf(out, TONE_PLAIN, "%lld file%s%s", files, units_plural(files),
			  has_lines ? " " : "");
	line_add_counts(out, number_of(changes, "added"), number_of(changes, "removed"));
}

static void add_cell(const struct table *t, const json_t *record, enum column c, struct line *out)
{
	static const char *const members[COLUMNS] = {
		[AGENT] = "agent", [BRANCH] = "branch", [TASK] = "task"
	};
	bool stale = js_bool(json_object_get(record, "check"), "stale");

	if (c == NAME)
		line_add_member(out, js_is(record, "activity", "done") ? TONE_PLAIN : TONE_BOLD,
				record, "name");
	else if (c == ACTIVITY)
		line_add(out, board_activity_tone(record), session_text_activity(record).text);
	else if (c == CHANGES)
		add_changes(t, record, out);
	else if (c == TOKENS)
		line_add(out, TONE_PLAIN, session_text_tokens(record).text);
	else if (c == CHECK)
		line_add(out, board_check_tone(record),
			 t->narrow && stale ? "stale" : session_text_check(record).text);
	else
		line_add_member(out, TONE_PLAIN, record, members[c]);
}

static const char *const headings[COLUMNS] = { "session", "activity", "agent", "branch",
					       "changes", "tokens",   "check", "task" };

static int task_room(const struct table *t, int width)
{
	width -= MARK_COLS;
	for (enum column c = 0; c < TASK; c++)
		width -= t->widths[c] ? t->widths[c] + (t->narrow ? 1 : GAP_COLS) : 0;
	return width;
}

/* A column that is empty throughout takes no room. What else is left out is in the detail. */
static struct table plan(const json_t *records, int width)
{
	static const struct {
		enum column column;
		int width;
	} cuts[] = { { BRANCH, 12 }, { AGENT, 8 },  { BRANCH, 0 }, { NAME, 16 },
		     { AGENT, 0 },   { TOKENS, 0 }, { CHANGES, 0 } };
	struct table t = { .narrow = width < NARROW_COLS };

	for (int i = 0; i < count_of(records); i++) {
		for (enum column c = 0; c < TASK; c++) {
			AUTO_LINE struct line cell = { 0 };

			add_cell(&t, item_at(records, i), c, &cell);
			if (cell.width)
				t.widths[c] = clamp(MAX(cell.width, t.widths[c]),
						    (int)strlen(headings[c]), CELL_COLS_MAX);
		}
	}
	for (size_t i = 0; i < COUNT(cuts) && task_room(&t, width) < TASK_COLS_MIN; i++)
		t.widths[cuts[i].column] = MIN(t.widths[cuts[i].column], cuts[i].width);
	t.widths[TASK] = MAX(task_room(&t, width), 0);
	return t;
}

/* With no record, the headings. A name loses its start, because its end tells it from others. */
static void add_cells(const struct table *t, const json_t *record, struct line *out)
{
	for (enum column c = 0; c < COLUMNS; c++) {
		struct line cell = { 0 };

		if (!t->widths[c])
			continue;
		if (record)
			add_cell(t, record, c, &cell);
		else
			line_add(&cell, TONE_DIM, headings[c]);
		if (c == NAME)
			line_clip_start(&cell, t->widths[c]);
		line_fit(&cell, t->widths[c]);
		line_join(out, &cell);
		line_add(out, TONE_PLAIN, c == TASK ? "" : t->narrow ? " " : "  ");
	}
}

static void add_request(struct page *page, const struct table *t, json_t *request)
{
	struct line l = { 0 }, name = { 0 };

	line_add(&l, TONE_WARN, "? ");
	line_add_member(&name, TONE_BOLD, request, "name");
	line_clip_start(&name, t->widths[NAME]);
	line_fit(&name, t->widths[NAME] + (t->narrow ? 1 : GAP_COLS));
	line_join(&l, &name);
	line_add_member(&l, TONE_WARN, request, "text");
	line_clip(&l, page->width);
	page_add(page, &l, request);
}

static void summarise(const json_t *records, int requests, struct line *out)
{
	static const char *const activities[] = { "working", "waiting", "idle", "done" };

	for (size_t a = 0; a < COUNT(activities); a++) {
		int count = 0;

		for (int i = 0; i < count_of(records); i++)
			count += js_is(item_at(records, i), "activity", activities[a]);
		if (count)
			line_addf(out, TONE_DIM, "%s%d %s", out->count ? " · " : "", count,
				  activities[a]);
	}
	if (requests)
		line_addf(out, TONE_WARN, " · %d request%s", requests, units_plural(requests));
}

void board_write_table(struct app *app, struct dialog *s)
{
	AUTO_JSON json_t *records = roster_sessions(app->roster),
			 *requests = roster_requests(app->roster);
	const struct board *b = s->own;
	struct table t = plan(records, s->page.width);

	if (roster_fault(app->roster))
		line_add(&s->summary, TONE_BAD, roster_fault(app->roster));
	const char *unheard = roster_remote_fault(app->roster_remote);

	if (unheard)
		line_addf(&s->summary, TONE_BAD, "%s%s", s->summary.count ? " · " : "", unheard);
	if (!count_of(records)) {
		page_say(&s->page, TONE_DIM, "No sessions yet. Start one with: bellglass claude");
		return;
	}
	summarise(records, count_of(requests), &s->summary);
	line_fill(&s->heading, TONE_PLAIN, ' ', MARK_COLS);
	add_cells(&t, NULL, &s->heading);
	for (int i = 0; i < count_of(requests); i++)
		add_request(&s->page, &t, item_at(requests, i));
	for (int i = 0; i < count_of(records); i++) {
		json_t *record = item_at(records, i);
		struct line l = { 0 };

		line_add(&l, TONE_ACCENT,
			 js_is(record, "name", b->marked) ? "* "
			 : board_is_current(app, record)  ? "● "
							  : "  ");
		add_cells(&t, record, &l);
		page_add(&s->page, &l, record);
	}
}
