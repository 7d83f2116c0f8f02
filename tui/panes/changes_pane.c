#include "tui/panes/changes_pane.h"

#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/rpc.h"
#include "tui/panes/diff_loader.h"
#include "tui/panes/pane_comments.h"
#include "tui/panes/panes.h"
#include "tui/panes/review.h"
#include "tui/panes/syntax.h"

static diff_loader_fn on_loaded;
static void fetch(struct app *app);
static void search_on(struct app *app, int from);

static void on_colours(void *app, const struct err *why)
{
	if (why)
		feedback_fail(app, "No syntax colours: %s", why->text);
	draw_paced(app);
}

void changes_open(struct app *app)
{
	app->changes = xcalloc(1, sizeof *app->changes);
	app->changes->file = -1;
	app->changes->follow = true;
	app->changes->loader = diff_loader_open(app, on_loaded);
	app->changes->syntax = syntax_open(app->loop, &app->changes->diff, on_colours, app);
}

void changes_close(struct app *app)
{
	struct changes *c = app->changes;

	diff_loader_close(c->loader);
	syntax_close(c->syntax);
	file_list_free(&c->files);
	diff_free(&c->diff);
	json_decref(c->path);
	json_decref(c->shown);
	mem_drop(&app->changes);
}

json_t *changes_file(const struct app *app)
{
	return item_at(app->changes->files.all, app->changes->file);
}

static void copy_member(json_t *to, const json_t *from, const char *key)
{
	json_t *value = json_object_get(from, key);

	if (value && !json_is_null(value))
		json_object_set(to, key, value);
}

json_t *changes_arguments(const struct app *app)
{
	json_t *args = json_object();

	copy_member(args, changes_file(app), "path");
	copy_member(args, changes_file(app), "old_path");
	copy_member(args, changes_file(app), "version");
	copy_member(args, app->topics[TOPIC_CHANGES], "since");
	copy_member(args, app->topics[TOPIC_CHANGES], "base_version");
	copy_member(args, app->topics[TOPIC_CHANGES], "from");
	copy_member(args, app->topics[TOPIC_CHANGES], "to");
	js_set_bool(args, "raw", true);
	return args;
}

bool changes_up_to_date(const struct app *app)
{
	AUTO_JSON json_t *wanted = changes_arguments(app);

	return json_equal(wanted, app->changes->shown);
}

static void go_to_row(struct changes *c, int row)
{
	c->diff_list.cursor = c->diff_list.top = MAX(row, 0);
	list_fit(&c->diff_list, c->diff_list.area, (int)c->diff.count);
}

/* Puts the cursor on a row, with as much of what leads up to it as half of the pane holds. */
static void reveal(struct changes *c, int row)
{
	go_to_row(c,
		  MAX(diff_next_hunk(&c->diff, row + 1, true), row - c->diff_list.area.rows / 2));
	c->diff_list.cursor = row;
}

static void on_loaded(struct app *app, const struct rpc *call, struct diff *loaded)
{
	struct changes *c = app->changes;

	c->asking = false;
	if (json_equal(json_object_get(call->args, "path"), c->path)) {
		item_keep(&c->shown, call->args);
		diff_adopt(&c->diff, loaded);
		pane_comments_locate(app);
		list_fit(&c->diff_list, c->diff_list.area, (int)c->diff.count);

		int news = diff_row_of(&c->diff, c->diff.news);

		if (c->arrival == ARRIVE_SEARCHING) {
			search_on(app, c->backward ? (int)c->diff.count : -1);
		} else if (c->arrival == ARRIVE_LAST_HUNK) {
			go_to_row(c, diff_next_hunk(&c->diff, (int)c->diff.count, true));
			c->arrival = ARRIVE_TOP;
		} else if (c->follow && !c->held && news >= 0) {
			reveal(c, news);
		}
	}
	fetch(app);
}

static void on_hunks(struct app *app, const struct rpc *call, json_t *reply)
{
	diff_loader_start(app->changes->loader, call, reply, &app->changes->diff);
}

/* One call at a time, so that a busy agent cannot queue them up. */
static void fetch(struct app *app)
{
	if (app->changes->asking || !changes_file(app) || changes_up_to_date(app))
		return;
	app->changes->asking = true;
	rpc_send(app, RPC("hunks", .args = changes_arguments(app), .done = on_hunks,
			  .sees_failure = true));
}

static void select_file(struct app *app, int file)
{
	struct changes *c = app->changes;
	json_t *path = json_object_get(item_at(c->files.all, file), "path");

	c->file = path ? file : -1;
	c->file_list.cursor = file_list_row_of(&c->files, file);
	list_fit(&c->file_list, c->file_list.area, (int)c->files.count);
	if (!json_equal(path, c->path)) {
		item_keep(&c->path, path);
		js_drop(&c->shown);
		diff_load(&c->diff, NULL, NULL);
		pane_comments_show(app);
		c->in_diff &= path != NULL;
		go_to_row(c, 0);
	}
	fetch(app);
}

void changes_changed(struct app *app)
{
	struct changes *c = app->changes;

	file_list_load(&c->files, json_object_get(app->topics[TOPIC_CHANGES], "files"),
		       json_object_get(app->topics[TOPIC_CHANGES], "folded"));

	int same = file_list_find(&c->files, c->path);

	if (c->follow && !c->held)
		select_file(app, file_list_latest(&c->files));
	else if (c->file < 0 && c->files.fold_row >= 0)
		select_file(app, -1);
	else
		select_file(app, same >= 0 ? same : clamp(c->file, 0, count_of(c->files.all) - 1));
}

void changes_release(struct app *app)
{
	app->changes->held = app->changes->in_diff = false;
	app->changes->arrival = ARRIVE_TOP;
}

static bool is_on_fold(const struct changes *c)
{
	return c->file_list.cursor < (int)c->files.count && c->files.rows[c->file_list.cursor].fold;
}

static void toggle_fold(struct app *app)
{
	app->changes->files.open = !app->changes->files.open;
	changes_changed(app);
}

/* Takes the file under the list's cursor, or the nearest one if that is on a folder. */
static void select_under_cursor(struct app *app, bool upward)
{
	struct changes *c = app->changes;

	if (!c->files.count)
		return;

	const struct file_list_row *row = &c->files.rows[c->file_list.cursor];

	select_file(app, row->folder && upward ? MAX(row->file - 1, 0) : row->file);
}

static bool step_file(struct app *app, int step)
{
	bool exists = item_at(app->changes->files.all, app->changes->file + step) != NULL;

	if (exists)
		select_file(app, app->changes->file + step);
	return exists;
}

static void step_hunk(struct app *app, bool backward)
{
	struct changes *c = app->changes;
	int row = diff_next_hunk(&c->diff, c->in_diff ? c->diff_list.cursor : c->diff_list.top - 1,
				 backward);

	c->in_diff = c->file >= 0;
	if (row >= 0)
		go_to_row(c, row);
	else if (step_file(app, backward ? -1 : 1) && backward)
		c->arrival = ARRIVE_LAST_HUNK;
}

static bool name_matches(const struct app *app)
{
	AUTO_LINE struct line l = { 0 };

	line_add_json(&l, TONE_PLAIN, app->changes->path);
	return line_mark(&l, app->search);
}

/* Looks past row `from`, and then through the other files as their hunks arrive. */
static void search_on(struct app *app, int from)
{
	struct changes *c = app->changes;
	int step = c->backward ? -1 : 1, count = count_of(c->files.all);

	for (; count && c->files_to_search >= 0; from = c->backward ? (int)c->diff.count : -1) {
		bool entering = c->arrival == ARRIVE_SEARCHING;

		c->arrival = ARRIVE_TOP;
		for (int row = from + step; row >= 0 && row < (int)c->diff.count; row += step) {
			if (diff_row_has(&c->diff, row, app->search)) {
				c->in_diff = true;
				reveal(c, row);
				return;
			}
		}
		if (entering && name_matches(app))
			return;
		if (--c->files_to_search < 0)
			break;
		c->arrival = ARRIVE_SEARCHING;
		select_file(app, (c->file + count + step) % count);
		if (!c->shown)
			return;
	}
	feedback_fail(app, "Not found: %s", app->search);
}

static void search(struct app *app, bool backward)
{
	struct changes *c = app->changes;

	c->held = true;
	c->backward = backward;
	c->arrival = ARRIVE_TOP;
	c->files_to_search = count_of(c->files.all);
	search_on(app, c->in_diff ? c->diff_list.cursor : -1);
}

static bool travel(struct app *app, enum action action)
{
	struct changes *c = app->changes;
	bool pages = action >= ACTION_HALF_UP && action <= ACTION_PAGE_DOWN;

	if (action == ACTION_NEXT_FILE || action == ACTION_PREVIOUS_FILE)
		step_file(app, action == ACTION_NEXT_FILE ? 1 : -1);
	else if (action == ACTION_NEXT_HUNK || action == ACTION_PREVIOUS_HUNK)
		step_hunk(app, action == ACTION_PREVIOUS_HUNK);
	else if ((action == ACTION_RIGHT || action == ACTION_OPEN) && is_on_fold(c))
		toggle_fold(app);
	else if (action == ACTION_RIGHT || action == ACTION_OPEN)
		c->in_diff = c->file >= 0;
	else if (action == ACTION_LEFT || (action == ACTION_CLOSE && c->in_diff))
		c->in_diff = false;
	else if (c->in_diff || (pages && c->file_list.count <= c->file_list.area.rows))
		return list_move(&c->diff_list, action);
	else if (list_move(&c->file_list, action))
		select_under_cursor(app, action == ACTION_UP);
	else
		return false;
	return true;
}

void changes_arrange(struct changes *c, bool side_by_side, int width)
{
	if (side_by_side == c->diff.side_by_side && width == c->diff.width)
		return;

	int top = diff_line_at(&c->diff, c->diff_list.top);
	int cursor = diff_line_at(&c->diff, c->diff_list.cursor);

	diff_arrange(&c->diff, side_by_side, width);
	c->diff_list.top = MAX(diff_row_of(&c->diff, top), 0);
	c->diff_list.cursor = MAX(diff_row_of(&c->diff, cursor), 0);
	c->diff_list.count = (int)c->diff.count;
}

static void on_reviewed(struct app *app, const struct rpc *call, UNUSED json_t *reply)
{
	if (!js_bool(call->args, "unmark") &&
	    json_equal(json_object_get(call->args, "path"), app->changes->path) &&
	    !step_file(app, 1) && js_is(call->args, "since", "unreviewed"))
		step_file(app, -1);
}

/* It is for the version on the screen. Keys wait, so that a second Space is for the next file. */
static void toggle_reviewed(struct app *app)
{
	json_t *shown = app->changes->shown;
	AUTO_JSON json_t *args = shown ? json_copy(shown) : changes_arguments(app);

	js_set_bool(args, "unmark", js_bool(changes_file(app), "reviewed"));
	if (json_object_get(args, "to"))
		feedback_fail(app,
			      "Two checkpoints are being compared; choose a base for the present");
	else if (changes_file(app))
		rpc_send(app, RPC("reviewed", .args = json_incref(args), .done = on_reviewed,
				  .holds_keys = true));
}

static bool toggle(struct app *app, enum action action)
{
	struct changes *c = app->changes;

	if (action == ACTION_SIDE_BY_SIDE) {
		c->side_by_side = !c->side_by_side;
		changes_arrange(c, c->side_by_side, c->diff.width);
	} else if (action == ACTION_TREE) {
		c->files.tree = !c->files.tree;
		changes_changed(app);
	} else if (action == ACTION_FOLLOW) {
		c->follow = !c->follow || c->held;
		c->held = false;
		changes_changed(app);
		feedback_say(app, "%s the latest edit", c->follow ? "Following" : "Not following");
	} else if (action == ACTION_AUTHOR) {
		c->files.author = (c->files.author + 1) % FILE_LIST_AUTHORS;
		changes_changed(app);
	} else if (action == ACTION_SEEN) {
		c->held = true;
		toggle_reviewed(app);
	} else {
		return false;
	}
	return true;
}

static bool act(struct app *app, enum action action, const char *argument)
{
	app->changes->arrival = ARRIVE_TOP;
	if (toggle(app, action))
		return true;
	app->changes->held = true;
	if (travel(app, action))
		return true;
	if (action == ACTION_CLOSE)
		panes_return(app);
	return action == ACTION_CLOSE || pane_comments_act(app, action, argument) ||
	       review_act(app, action, argument);
}

static void mouse(struct app *app, enum pane pane, const struct mouse *m)
{
	struct changes *c = app->changes;

	if (list_mouse(&c->file_list, m)) {
		c->in_diff = false;
		select_under_cursor(app, m->action == MOUSE_WHEEL && m->button == WHEEL_UP);
	} else if (list_mouse(&c->diff_list, m)) {
		c->in_diff = true;
	} else {
		return;
	}
	c->held = app->layout.focus == pane;
	draw_soon(app);
}

static struct panel_keys keys(const struct app *app)
{
	static const struct hint hints[] = {
		{ ACTION_APPLY_FILE, "apply file" },
		{ ACTION_APPLY_HUNK, "apply hunk" },
		{ ACTION_CLOSE, "back" },
		{ ACTION_OPEN, "hunks" },
		{ ACTION_SEEN, "reviewed" },
		{ ACTION_COMMENT, "comment" },
		{ ACTION_SEND_COMMENTS, "send" },
		{ ACTION_REVERT_HUNK, "revert hunk" },
		{ ACTION_INDEX_ADD_HUNK, "git add hunk" },
		{ ACTION_SINCE_REVIEW, "unreviewed" },
		{ ACTION_SINCE_PROMPT, "prompt" },
		{ ACTION_SINCE_START, "start" },
		{ ACTION_SINCE_HEAD, "HEAD" },
		{ ACTION_SINCE_MERGE_BASE, "merge base" },
		{ ACTION_REVERT_FILE, "revert file" },
		{ ACTION_NEXT_FILE, "next file" },
		{ ACTION_NEXT_HUNK, "next hunk" },
		{ ACTION_COMMENTS, "comments" },
		{ ACTION_EDIT, "edit" },
		{ ACTION_BASE, "base" },
		{ ACTION_AUTHOR, "whose" },
		{ ACTION_SIDE_BY_SIDE, "side by side" },
		{ ACTION_TREE, "tree" },
		{ ACTION_SEARCH, "search" },
		{ ACTION_FOLLOW, "follow" },
		{ 0 },
	};
	bool staged = js_bool(app->topics[TOPIC_CHANGES], "staged");

	return (struct panel_keys){ CONTEXT_CHANGES, staged ? hints : hints + 2 };
}

const struct panel changes_panel = { keys, act, search, changes_draw, mouse };
