#include "tui/dialogs/dialog.h"

#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/rpc.h"

enum { BESIDE_COLS_MIN = 130 };

static void clear_pages(struct dialog *s)
{
	page_clear(&s->page);
	page_clear(&s->detail);
	line_free(&s->heading);
	line_free(&s->summary);
}

struct dialog *dialog_open(struct app *app, const struct dialog_kind *kind)
{
	struct dialog *s = xcalloc(1, sizeof *s);

	dialog_close(app);
	s->kind = kind;
	s->own = xcalloc(1, kind->own_size + 1);
	s->page.list.cursorless = !kind->key[0];
	s->detail.list.cursorless = true;
	app->dialog = s;
	if (kind->topic)
		rpc_send(app, RPC("watch", .args = json_pack("{s[s]}", "topics", kind->topic)));
	draw_soon(app);
	return s;
}

void dialog_close(struct app *app)
{
	AUTO_FREE struct dialog *s = mem_take(&app->dialog);

	if (!s)
		return;
	if (s->kind->topic)
		rpc_send(app,
			 RPC("unwatch", .args = json_pack("{s[s]}", "topics", s->kind->topic)));
	if (s->kind->close)
		s->kind->close(s);
	clear_pages(s);
	json_decref(s->chosen);
	json_decref(s->reply);
	free(s->own);
	app->search_shown = false;
	draw_soon(app);
}

struct dialog *dialog_of(const struct app *app, const struct dialog_kind *kind)
{
	return app->dialog && app->dialog->kind == kind ? app->dialog : NULL;
}

static bool is_chosen(const struct dialog *s, const json_t *item)
{
	for (size_t i = 0; i < COUNT(s->kind->key) && s->kind->key[i]; i++) {
		const json_t *a = json_object_get(item, s->kind->key[i]);
		const json_t *b = json_object_get(s->chosen, s->kind->key[i]);

		if (a != b && !json_equal(a, b))
			return false;
	}
	return item && s->chosen;
}

static void keep_cursor(struct dialog *s)
{
	json_t *item = page_item(&s->page);

	if (!item || is_chosen(s, item))
		return;
	item_keep(&s->chosen, item);
	s->detail.list.top = 0;
}

/* Items come and go while the user looks, and the cursor stays on the one that it was on. */
static void restore_cursor(struct dialog *s)
{
	for (size_t i = 0; i < s->page.count && !is_chosen(s, page_item(&s->page)); i++)
		if (is_chosen(s, s->page.rows[i].item))
			s->page.list.cursor = (int)i;
}

/* Writes the page and places it. Returns the frame of the detail, which may be empty. */
static struct rect compose(struct app *app, struct dialog *s, struct rect frame)
{
	bool beside = s->kind->describe && !s->kind->detail_rows && frame.cols >= BESIDE_COLS_MIN;
	struct rect area = rect_inside(frame), rest = { 0 };

	if (beside) {
		area.cols = frame.cols / 2;
		rest = (struct rect){ frame.top, area.left + area.cols, frame.rows,
				      frame.cols - area.cols - 1 };
	}
	clear_pages(s);
	s->page.width = paint_row_width(area);
	s->kind->build(app, s);

	int headed = s->heading.count > 0;

	if (s->kind->describe && !beside) {
		int kept = s->kind->detail_rows ? s->kind->detail_rows + 1 : area.rows;

		area.rows =
			clamp((int)s->page.count + headed, 1, MAX(area.rows / 2, area.rows - kept));
		rest = (struct rect){ area.top + area.rows, frame.left, frame.rows - area.rows - 1,
				      frame.cols };
	}
	area.top += headed;
	area.rows -= headed;
	restore_cursor(s);
	list_fit(&s->page.list, area, (int)s->page.count);
	keep_cursor(s);
	return rest;
}

static void draw_detail(struct app *app, struct dialog *s, struct rect frame)
{
	json_t *item = page_item(&s->page);
	struct line more = { 0 };

	s->detail.width = paint_row_width(rect_inside(frame));
	if (item)
		s->kind->describe(app, s, item);
	list_fit(&s->detail.list, rect_inside(frame), (int)s->detail.count);
	list_draw(&s->detail.list, &app->paint, false, NULL, page_render, &s->detail);
	list_describe(&s->detail.list, &more);
	paint_caption(&app->paint, frame, &(struct line){ 0 }, &more);
}

void dialog_draw(struct app *app)
{
	struct rect frame = app->layout.body;
	struct dialog *s = app->dialog;
	struct rect rest = compose(app, s, frame), area = s->page.list.area;

	if (rest.rows) {
		paint_frames(&app->paint, (struct rect[]){ frame, rest, app->layout.bar }, 3);
		draw_detail(app, s, rest);
		frame.cols = area.cols + 2;
	}
	if (s->heading.count)
		paint_row(&app->paint, (struct rect){ area.top - 1, area.left, 1, area.cols }, 0,
			  &s->heading, false);
	list_draw(&s->page.list, &app->paint, page_item(&s->page) != NULL,
		  app->search_shown ? app->search : NULL, page_render, &s->page);
	if (s->kind->drawn)
		s->kind->drawn(app, s);
	list_describe(&s->page.list, &s->summary);
	paint_title(&app->paint, frame, s->kind->title, &s->summary, true);
}

static struct panel_keys keys(const struct app *app)
{
	static const struct hint reading[] = {
		{ ACTION_CLOSE, "back" },
		{ ACTION_DOWN, "down" },
		{ ACTION_UP, "up" },
		{ ACTION_SEARCH, "search" },
		{ 0 },
	};
	const struct dialog_kind *kind = app->dialog->kind;
	const struct hint *hints =
		kind->hints_for ? kind->hints_for(page_item(&app->dialog->page)) : kind->hints;

	return (struct panel_keys){ kind->context ? kind->context : CONTEXT_MOVE,
				    hints ? hints : reading };
}

/* Keys can come faster than frames, so a dialog that was never drawn is written first. */
static struct dialog *composed(struct app *app)
{
	if (!app->dialog->page.count)
		compose(app, app->dialog, app->layout.body);
	return app->dialog;
}

static bool act(struct app *app, enum action action, UNUSED const char *argument)
{
	struct dialog *s = composed(app);
	AUTO_JSON json_t *item = json_incref(page_item(&s->page));
	bool pages = action >= ACTION_HALF_UP && action <= ACTION_PAGE_DOWN;

	if (s->kind->act && s->kind->act(app, s, action, item))
		return true;
	if (action == ACTION_CLOSE || action == ACTION_CANCEL) {
		dialog_close(app);
		return true;
	}
	if (pages && s->detail.list.count > s->detail.list.area.rows)
		return list_move(&s->detail.list, action);
	if (!list_move(&s->page.list, action))
		return false;
	keep_cursor(s);
	return true;
}

static void search(struct app *app, bool backward)
{
	struct dialog *s = composed(app);

	if (!list_search(&s->page.list, app->search, backward, page_render, &s->page))
		feedback_fail(app, "Not found: %s", app->search);
	keep_cursor(s);
}

void dialog_mouse(struct app *app, const struct mouse *m)
{
	struct dialog *s = composed(app);

	if (list_mouse(&s->page.list, m) || list_mouse(&s->detail.list, m)) {
		keep_cursor(s);
		draw_soon(app);
	}
}

const struct panel dialog_panel = { .keys = keys, .act = act, .search = search };
