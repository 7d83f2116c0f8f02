#include "tui/app/window.h"

#include "tui/core/feedback.h"
#include "tui/core/key_hints.h"
#include "tui/core/prompt.h"
#include "tui/panes/panes.h"
#include "tui/requests/pending.h"
#include "tui/term/term.h"
#include "tui/widgets/page.h"

static const struct hint after_prefix[] = {
	{ ACTION_HELP, "help" },          { ACTION_CHECKPOINT, "checkpoint" },
	{ ACTION_ROLLBACK, "roll back" }, { ACTION_UNDO, "undo" },
	{ ACTION_REVIEW, "review" },      { ACTION_NEXT_PANE, "next pane" },
	{ ACTION_ZOOM, "zoom" },          { ACTION_SCROLL, "scroll" },
	{ ACTION_DETACH, "detach" },      { ACTION_STOP, "stop" },
	{ ACTION_TIMELINE, "timeline" },  { ACTION_SESSIONS, "sessions" },
	{ ACTION_MATRIX, "matrix" },      { ACTION_PROMPT, "command" },
	{ ACTION_SHELL, "shell" },        { ACTION_GRANTS, "grants" },
	{ ACTION_MASKS, "masks" },        { ACTION_READS, "reads" },
	{ ACTION_ACTIVITY, "activity" },  { 0 },
};

static struct rect bottom_border(struct rect bar)
{
	return (struct rect){ bar.top + bar.rows - 1, bar.left, 1, bar.cols };
}

static void finish(struct app *app, struct rect bar, struct line *main, struct line *below)
{
	paint_row(&app->paint, rect_inside(bar), 0, main, false);
	paint_caption(&app->paint, bottom_border(bar), below, NULL);
}

static void draw_prompt(struct app *app, struct rect bar)
{
	struct line main = { 0 }, below = { 0 };
	int cursor = prompt_render(app, paint_row_width(rect_inside(bar)), &main, &below);

	finish(app, bar, &main, &below);
	if (cursor >= 0)
		term_cursor(app->paint.term, bar.top + 1, bar.left + 2 + cursor, 0);
}

/* Draws a message in a box that ends where `box` does, and grows upward over the panes. */
static int draw_message(struct app *app, struct rect box, struct line *message)
{
	struct page page = { .width = paint_row_width(rect_inside(box)) };

	page_wrap(&page, message, 2);

	int rows = MIN((int)page.count, MESSAGE_ROWS_MAX);

	box.top -= rows - 1;
	box.rows += rows - 1;
	if (box.top < app->layout.bar.top) {
		struct rect bar = app->layout.bar;
		struct rect joined[] = { box,
					 box.top + box.rows < bar.top + bar.rows ? bar : box,
					 { box.top - 1, 0, 2, 1 },
					 { box.top - 1, box.cols - 1, 2, 1 } };

		paint_frames(&app->paint, joined, COUNT(joined));
	}
	for (int i = 0; i < rows; i++)
		paint_row(&app->paint, rect_inside(box), i, &page.rows[i].line, false);
	page_clear(&page);
	return rows;
}

/* The lower border has the keys, a message or hints. True if the message had to go above. */
static bool draw_request(struct app *app, struct rect bar, struct line *message)
{
	struct panel_keys keys = panes_active(app)->keys(app);
	struct request_lines r = { 0 };
	int width = paint_row_width(rect_inside(bar));

	pending_render(app, width, &r);

	bool raised =
		message->width > width - r.keys.width - 3 * (r.keys.width > 0) && message->count;

	if (raised)
		draw_message(app, (struct rect){ bar.top - 2, bar.left, 3, bar.cols }, message);
	if (!r.keys.count && !message->count && (app->prefixed || keys.context != CONTEXT_PREFIX))
		key_hints_add(app, app->prefixed ? after_prefix : keys.hints, width, message);
	paint_caption(&app->paint, bar, &r.above, &r.queue);
	paint_row(&app->paint, rect_inside(bar), 0, &r.question, false);
	paint_caption(&app->paint, bottom_border(bar), &(struct line){ 0 }, &r.keys);
	paint_caption(&app->paint, bottom_border(bar), message, NULL);
	return raised;
}

static void draw_hints(struct app *app, struct rect bar)
{
	struct panel_keys keys = panes_active(app)->keys(app);
	int width = paint_row_width(rect_inside(bar));
	struct line main = { 0 }, below = { 0 };

	if (app->prefixed || keys.context == CONTEXT_PREFIX)
		key_hints_prefix(app, &main);

	const struct hint *rest =
		key_hints_add(app, app->prefixed ? after_prefix : keys.hints, width, &main);

	if (app->prefixed || keys.context != CONTEXT_PREFIX)
		key_hints_add(app, rest, width, &below);
	finish(app, bar, &main, &below);
}

/* In a window too small for the bar, what cannot wait goes over the last row. */
static bool draw_cramped(struct app *app, struct line *message)
{
	AUTO_LINE struct line unused = { 0 };

	if (prompt_active(app)) {
		line_free(message);
		prompt_render(app, COLS, message, &unused);
	} else if (!message->count && count_of(app->topics[TOPIC_PENDING])) {
		line_add(message, TONE_ASK, "? enlarge to answer");
	}
	if (!message->count)
		return false;
	line_fit(message, COLS);
	paint_line(&app->paint, LINES - 1, 0, COLS, message);
	return true;
}

bool bar_draw(struct app *app)
{
	AUTO_LINE struct line message = { 0 };
	struct rect bar = app->layout.bar;

	pending_hide(app);
	if (app->passphrase_prompt)
		return false;
	feedback_current(app, &message);
	if (app->layout.cramped)
		return draw_cramped(app, &message);
	if (prompt_active(app)) {
		draw_prompt(app, bar);
		return true;
	}
	if (pending_current(app))
		return draw_request(app, bar, &message);
	if (message.count)
		return draw_message(app, bar, &message) > 1;
	draw_hints(app, bar);
	return false;
}
