#include "base/units.h"
#include "tui/dialogs/comments_dialog.h"
#include "tui/panes/changes_pane.h"
#include "tui/panes/syntax.h"
#include "tui/term/term.h"
#include "tui/widgets/page.h"

enum {
	BESIDE_FROM_COLS = 110,
	SIDE_BY_SIDE_FROM_COLS = 64,
	LONG_TITLE_FROM_COLS = 44,
	LIST_COLS_MAX = 56,
	LEFT_OUT_NAMED = 8
};

static char *title_of(const json_t *changes, bool brief)
{
	const json_t *base = json_object_get(changes, "base");
	long long from = number_of(changes, "from");

	if (json_is_integer(json_object_get(changes, "to")))
		return xasprintf(brief ? "#%lld to #%lld" : "checkpoint %lld to %lld", from,
				 number_of(changes, "to"));
	if (js_is(base, "kind", "git"))
		return xasprintf("since %s", js_str(base, "label", ""));
	if (!js_str(changes, "since", NULL) || js_is(changes, "since", "unreviewed"))
		return xstrdup(brief ? "unreviewed" : "not yet reviewed");
	if (js_is(base, "kind", "prompt") && js_is(changes, "since", "prompt"))
		return xstrdup(brief ? "since prompt" : "since your last prompt");
	return from ? xasprintf("since %s%lld", brief ? "#" : "checkpoint ", from)
		    : xstrdup(brief ? "since start" : "since the start");
}

/* Without what is folded. */
static long long total_of(const json_t *changes, const char *key, const char *folded_key)
{
	return number_of(changes, key) - number_of(json_object_get(changes, "folded"), folded_key);
}

static void draw_title(struct app *app, struct rect frame)
{
	const json_t *changes = app->topics[TOPIC_CHANGES];
	AUTO_FREE char *title = title_of(changes, frame.cols < LONG_TITLE_FROM_COLS &&
							  number_of(changes, "file_count"));
	AUTO_LINE struct line name = { 0 }, files = { 0 }, counts = { 0 };
	long long count = total_of(changes, "file_count", "files");

	line_add(&name, TONE_PLAIN, title);
	line_add_counts(&counts, total_of(changes, "added", "added"),
			total_of(changes, "removed", "removed"));
	if (js_bool(changes, "partial"))
		line_add(&counts, TONE_DIM, "…");
	if (count)
		line_addf(&files, TONE_PLAIN, "%lld file%s%s", count, units_plural(count),
			  counts.count ? " " : "");

	int room = frame.cols - 7 - name.width;

	if (files.width + counts.width > room)
		line_free(&files);
	if (counts.width <= room)
		line_join(&files, &counts);
	paint_title(&app->paint, frame, title, &files, app->layout.focus == PANE_CHANGES);
}

static void note_left_out(const json_t *left_out, struct page *notes)
{
	struct line l = { 0 };

	if (!count_of(left_out))
		return;
	line_add(&l, TONE_DIM, "left out:");
	for (int i = 0; i < MIN(count_of(left_out), LEFT_OUT_NAMED); i++) {
		line_add(&l, TONE_DIM, " ");
		line_add_member(&l, TONE_DIM, item_at(left_out, i), "path");
	}
	if (count_of(left_out) > LEFT_OUT_NAMED)
		line_addf(&l, TONE_DIM, " and %d more", count_of(left_out) - LEFT_OUT_NAMED);
	page_add(notes, &l, NULL);
}

static void note_review(const struct app *app, struct page *notes)
{
	long long reviewed = number_of(app->topics[TOPIC_CHANGES], "reviewed");
	AUTO_FREE char *waiting = comments_dialog_count(app);

	if (waiting)
		page_say(notes, TONE_WARN, "%s to send", waiting);
	if (reviewed > 0)
		page_say(notes, TONE_DIM, "%lld file%s reviewed%s", reviewed,
			 units_plural(reviewed), app->changes->files.count ? "" : ", nothing new");
}

static void note_git(const json_t *git, struct page *notes)
{
	long long count = number_of(git, "commit_count");
	struct line l = { 0 };

	if (count < 1) {
		page_say(notes, TONE_DIM, ".git changed too");
		return;
	}
	line_addf(&l, TONE_DIM, count == 1 ? "%lld commit: " : "%lld commits, last: ", count);
	line_add_member(&l, TONE_DIM, item_at(json_object_get(git, "commits"), 0), "subject");
	line_clip(&l, notes->width);
	page_add(notes, &l, NULL);
}

/* What the list itself cannot say, most urgent first. */
static void write_notes(const struct app *app, struct page *notes)
{
	const json_t *changes = app->topics[TOPIC_CHANGES];
	long long unlisted =
		file_list_unlisted(&app->changes->files, number_of(changes, "file_count"));
	enum file_list_author author = app->changes->files.author;

	if (js_str(changes, "warning", NULL))
		page_say(notes, TONE_WARN, "! %s", js_str(changes, "warning", ""));
	if (app->changes->files.flagged && app->changes->file_list.top > 0)
		page_say(notes, TONE_WARN, "! %d flagged, above", app->changes->files.flagged);
	if (author != FILE_LIST_BY_ANYONE)
		page_say(notes, TONE_ACCENT, "Only %s",
			 author == FILE_LIST_BY_AGENT ? "the agent's" : "yours");
	if (!app->changes->files.count && !number_of(changes, "reviewed"))
		page_say(notes, TONE_DIM, "%s",
			 json_is_object(changes) && !js_bool(changes, "starting") ? "No changes"
										  : "Looking…");
	note_review(app, notes);
	if (unlisted > 0)
		page_say(notes, TONE_WARN, "%lld more not shown", unlisted);
	if (js_bool(changes, "git"))
		note_git(app->topics[TOPIC_GIT], notes);
	note_left_out(json_object_get(changes, "left_out"), notes);
	if (js_str(changes, "scanning", NULL))
		page_say(notes, TONE_DIM, "scanning: %s", js_str(changes, "scanning", ""));
}

/* Draws the list and the notes in at most `most` rows, and returns how many it took. */
static int draw_files(struct app *app, struct rect area, int most, bool focused)
{
	struct changes *c = app->changes;
	struct page notes = { .width = paint_row_width(area) };

	write_notes(app, &notes);

	int note_rows = MIN((int)notes.count, c->files.count ? most / 2 : area.rows);
	struct rect list = area;

	list.rows = clamp(most - note_rows, 0, (int)c->files.count);
	list.rows = MIN(list.rows, (int)c->files.count);
	list_fit(&c->file_list, list, (int)c->files.count);
	list_draw(&c->file_list, &app->paint, focused || c->files.count > 1,
		  focused && app->search_shown ? app->search : NULL, file_list_render, &c->files);
	for (int i = 0; i < note_rows; i++)
		paint_row(&app->paint, area, list.rows + i, &notes.rows[i].line, false);
	page_clear(&notes);
	return list.rows + note_rows;
}

static void draw_rule(struct app *app, struct rect area)
{
	const struct changes *c = app->changes;
	AUTO_LINE struct line rule = { 0 }, name = { 0 }, more = { 0 };
	int width = paint_row_width(area);

	list_describe(&c->diff_list, &more);
	line_add_json(&name, TONE_BOLD, c->path);
	line_clip_start(&name, width - more.width - 5);
	line_add(&rule, TONE_BORDER, "─ ");
	line_join(&rule, &name);
	line_add(&rule, TONE_PLAIN, " ");
	line_fill(&rule, TONE_BORDER, L'─', width - more.width - (more.width > 0));
	line_spread(&rule, &more, width);
	paint_row(&app->paint, area, 0, &rule, false);
}

static void write_file_notes(const struct app *app, struct page *notes)
{
	const json_t *file = changes_file(app), *reply = app->changes->diff.reply;

	if (js_str(file, "flag", NULL))
		page_say(notes, TONE_WARN, "! %s", js_str(file, "flag", ""));
	if (js_bool(file, "again"))
		page_say(notes, TONE_DIM, "only what is new since you reviewed it");
	if (js_is(file, "by", "both"))
		page_say(notes, TONE_DIM, "changed by you and the agent");
	if (js_str(file, "mode", NULL) && js_str(file, "old_mode", NULL))
		page_say(notes, TONE_DIM, "mode %s → %s", js_str(file, "old_mode", ""),
			 js_str(file, "mode", ""));
	if (js_str(reply, "note", NULL))
		page_say(notes, TONE_DIM, "%s", js_str(reply, "note", ""));
	if (js_str(reply, "error", NULL))
		page_say(notes, TONE_BAD, "%s", js_str(reply, "error", ""));
}

static void draw_hunks(struct app *app, struct rect area, bool focused)
{
	struct changes *c = app->changes;
	struct page notes = { .width = paint_row_width(area) };

	changes_arrange(c, c->side_by_side && area.cols >= SIDE_BY_SIDE_FROM_COLS, notes.width);
	write_file_notes(app, &notes);

	int used = 1 + MIN((int)notes.count, c->diff.count ? area.rows / 3 : area.rows);

	for (int i = 1; i < used; i++)
		paint_row(&app->paint, area, i, &notes.rows[i - 1].line, false);
	page_clear(&notes);
	list_fit(&c->diff_list,
		 (struct rect){ area.top + used, area.left, MAX(area.rows - used, 0), area.cols },
		 (int)c->diff.count);
	list_draw(&c->diff_list, &app->paint, focused && c->in_diff,
		  focused && app->search_shown ? app->search : NULL, diff_render, &c->diff);
	draw_rule(app, area);
	if (term_colours(app->paint.term) >= 256)
		syntax_colour(c->syntax, json_string_value(c->path), c->diff_list.top,
			      c->diff_list.area.rows);
}

static void draw_upright_rule(struct app *app, struct rect area)
{
	for (int i = 0; i < area.rows; i++) {
		struct line l = { 0 };

		line_add(&l, TONE_BORDER, "│");
		paint_line(&app->paint, area.top + i, area.left + area.cols, 1, &l);
	}
}

void changes_draw(struct app *app, enum pane pane, bool focused)
{
	struct rect frame = app->layout.frames[pane], list = rect_inside(frame), rest = list;
	bool has_file = changes_file(app) != NULL;

	focused |= app->layout.focus == PANE_CHANGES;
	draw_title(app, frame);
	if (has_file && list.cols >= BESIDE_FROM_COLS) {
		list.cols = MIN(list.cols * 3 / 10, LIST_COLS_MAX);
		rest.left += list.cols + 1;
		rest.cols -= list.cols + 1;
		draw_files(app, list, list.rows, focused);
		draw_upright_rule(app, list);
	} else {
		int used = draw_files(app, list, list.rows < 6 ? list.rows : list.rows * 2 / 5,
				      focused);

		rest.top += used;
		rest.rows -= used;
	}
	if (has_file && rest.rows > 1)
		draw_hunks(app, rest, focused);
	else
		app->changes->diff_list.area = (struct rect){ 0 };
}
