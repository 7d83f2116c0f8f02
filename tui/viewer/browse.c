/* Looking back through a task's output: scrolling, searching, selecting and copying. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "tui/viewer/private.h"

enum { WHEEL_ROWS = 3, QUOTE_MAX = 60, DOUBLE_CLICK_MS = 400 };

static int64_t within(int64_t value, int64_t least, int64_t most)
{
	return MAX(MIN(value, most), least);
}

static bool begin(struct terminal_view *v, bool by_mouse)
{
	const struct frame_head *head = &v->frame.head;
	struct browse *b = &v->browse;

	if (!v->frame.cells)
		return false;
	if (!b->on) {
		b->top = head->live;
		b->cursor = (struct position){ head->live + head->cursor_row, head->cursor_col };
		b->by_mouse = by_mouse;
		view_send(v, "top", json_pack("{sI}", "row", (json_int_t)b->top));
	}
	b->by_mouse &= by_mouse;
	b->on = true;
	return true;
}

void terminal_view_follow(struct terminal_view *v)
{
	struct browse *b = &v->browse;

	if (b->on)
		view_send(v, "top", json_pack("{si}", "row", -1));
	*b = (struct browse){ .needle = b->needle, .copies = b->copies };
}

/* Scrolls to `top`, and keeps the cursor in sight. */
static void scroll_to(struct terminal_view *v, int64_t top)
{
	const struct frame_head *head = &v->frame.head;
	struct browse *b = &v->browse;

	top = within(top, head->first, head->live);
	if (top != b->top)
		view_send(v, "top", json_pack("{sI}", "row", (json_int_t)top));
	b->top = top;
	b->cursor.row = within(b->cursor.row, top, top + head->rows - 1);
	b->cursor.col = (int)within(b->cursor.col, 0, head->cols - 1);
}

static void go_to(struct terminal_view *v, struct position to)
{
	v->browse.cursor = to;
	scroll_to(v, within(v->browse.top, to.row - v->frame.head.rows + 1, to.row));
}

void browse_frame(struct terminal_view *v, bool renumbered)
{
	struct browse *b = &v->browse;

	if (renumbered)
		b->selecting = b->matched = b->dragging = false;
	if (b->on)
		scroll_to(v, renumbered ? v->frame.head.live - b->back : b->top);
	b->back = b->on ? v->frame.head.live - b->top : 0;
}

static bool is_space(const struct terminal_view *v, struct position at)
{
	const struct frame_head *head = &v->frame.head;
	int64_t row = at.row - head->top;

	if (row < 0 || row >= head->rows || at.col < 0 || at.col >= head->cols)
		return true;

	uint32_t glyph = v->frame.cells[row * head->cols + at.col].glyph;

	return !glyph || glyph == ' ';
}

static int line_end(const struct terminal_view *v, int64_t row)
{
	struct position at = { row, v->frame.head.cols - 1 };

	while (at.col > 0 && is_space(v, at))
		at.col--;
	return at.col;
}

/* The start of the next or the previous word, or else the edge of the frame. */
static struct position word_from(const struct terminal_view *v, struct position at, int step)
{
	const struct frame_head *head = &v->frame.head;

	do {
		at.col += step;
		if (at.col < 0 || at.col >= head->cols)
			at = (struct position){ at.row + step, step > 0 ? 0 : head->cols - 1 };
	} while (at.row >= head->top && at.row < head->top + head->rows &&
		 (is_space(v, at) || !is_space(v, (struct position){ at.row, at.col - 1 })));
	return at;
}

static struct position destination(const struct terminal_view *v, enum terminal_view_motion motion)
{
	const struct frame_head *head = &v->frame.head;
	struct position at = v->browse.cursor;

	switch (motion) {
	case TERMINAL_VIEW_UP:
	case TERMINAL_VIEW_DOWN:
		return (struct position){ at.row + (motion == TERMINAL_VIEW_UP ? -1 : 1), at.col };
	case TERMINAL_VIEW_LEFT:
	case TERMINAL_VIEW_RIGHT:
		return (struct position){ at.row,
					  at.col + (motion == TERMINAL_VIEW_LEFT ? -1 : 1) };
	case TERMINAL_VIEW_WORD_BACK:
	case TERMINAL_VIEW_WORD_NEXT:
		return word_from(v, at, motion == TERMINAL_VIEW_WORD_BACK ? -1 : 1);
	case TERMINAL_VIEW_LINE_START:
	case TERMINAL_VIEW_LINE_END:
		return (struct position){ at.row, motion == TERMINAL_VIEW_LINE_END
							  ? line_end(v, at.row)
							  : 0 };
	case TERMINAL_VIEW_TOP:
		return (struct position){ head->first, 0 };
	case TERMINAL_VIEW_BOTTOM:
		return (struct position){ head->live + head->rows - 1, 0 };
	default:
		return at;
	}
}

void terminal_view_move(struct terminal_view *v, enum terminal_view_motion motion)
{
	struct browse *b = &v->browse;
	int page = MAX(v->frame.head.rows - 1, 1), half = MAX(page / 2, 1);
	int rows = motion == TERMINAL_VIEW_PAGE_UP     ? -page
		   : motion == TERMINAL_VIEW_PAGE_DOWN ? page
		   : motion == TERMINAL_VIEW_HALF_UP   ? -half
		   : motion == TERMINAL_VIEW_HALF_DOWN ? half
						       : 0;

	if (!begin(v, false))
		return;
	b->matched = false;
	b->cursor.row += rows;
	scroll_to(v, b->top + rows);
	go_to(v, destination(v, motion));
	v->on.changed(v->arg);
}

void terminal_view_search(struct terminal_view *v, const char *text, bool backward)
{
	struct browse *b = &v->browse;

	if (text && *text) {
		char *needle = xstrdup(text);

		free(b->needle);
		b->needle = needle;
	}
	if (!b->needle)
		view_say(v, "nothing has been searched for yet");
	else if (begin(v, false))
		view_send(v, "search",
			  json_pack("{sosbsIsi}", "text", js_text(b->needle), "backward", backward,
				    "row", (json_int_t)b->cursor.row, "col", b->cursor.col));
}

static struct position read_position(const struct terminal_view *v, const json_t *m,
				     const char *row, const char *col)
{
	const struct frame_head *head = &v->frame.head;

	return (struct position){ within(js_int(m, row, 0), head->first,
					 head->live + head->rows - 1),
				  (int)within(js_int(m, col, 0), 0, head->cols - 1) };
}

void browse_found(struct terminal_view *v, const json_t *message)
{
	struct browse *b = &v->browse;
	int rows = v->frame.head.rows;

	if (!b->on || !b->needle)
		return;
	if (!json_object_get(message, "row")) {
		view_say(v, "not found: %.*s", QUOTE_MAX, b->needle);
		return;
	}

	struct position at = read_position(v, message, "row", "col");

	if (at.row < b->top || at.row >= b->top + rows)
		scroll_to(v, at.row - rows / 2);
	go_to(v, at);
	b->matched = !b->selecting;
	if (b->matched)
		b->anchor = read_position(v, message, "end_row", "end_col");
	v->on.changed(v->arg);
}

void terminal_view_select(struct terminal_view *v)
{
	struct browse *b = &v->browse;

	if (!begin(v, false))
		return;
	b->selecting = !b->selecting;
	b->matched = false;
	b->anchor = b->cursor;
	v->on.changed(v->arg);
}

void browse_mark(const struct terminal_view *v, struct painting *p)
{
	const struct browse *b = &v->browse;
	bool forward = b->anchor.row != b->cursor.row ? b->anchor.row < b->cursor.row
						      : b->anchor.col < b->cursor.col;

	p->marked = b->selecting || b->matched;
	p->from = forward ? b->anchor : b->cursor;
	p->to = forward ? b->cursor : b->anchor;
}

void terminal_view_copy(struct terminal_view *v)
{
	struct browse *b = &v->browse;
	struct painting p;

	if (!begin(v, b->by_mouse))
		return;
	browse_mark(v, &p);
	if (!b->selecting) {
		p.from = (struct position){ b->cursor.row, 0 };
		p.to = (struct position){ b->cursor.row, SCREEN_COLS_MAX };
	}
	view_send(v, "copy",
		  json_pack("{sIsisIsi}", "row", (json_int_t)p.from.row, "col", p.from.col,
			    "end_row", (json_int_t)p.to.row, "end_col", p.to.col));
	b->copies++;
	b->selecting = false;
}

void browse_copied(struct terminal_view *v, const json_t *message)
{
	const char *text = js_str(message, "text", "");

	if (!v->browse.copies)
		return;
	v->browse.copies--;

	size_t size = view_to_clipboard(v, text, strlen(text));

	view_say(v, "copied %s%s", js_bool(message, "whole") ? "" : "only the first ",
		 units_show_size((int64_t)size).text);
}

static void drag(struct terminal_view *v, struct position at)
{
	struct browse *b = &v->browse;

	begin(v, true);
	b->selecting = true;
	b->matched = false;
	go_to(v, at);
}

/* A second click in one place selects the word there. */
static void press(struct terminal_view *v, struct position at)
{
	struct browse *b = &v->browse;
	bool again =
		clock_left(b->click_until) && at.row == b->anchor.row && at.col == b->anchor.col;

	b->dragging = true;
	b->selecting = b->matched = false;
	b->anchor = b->cursor = at;
	b->click_until = clock_ms() + DOUBLE_CLICK_MS;
	if (!again || is_space(v, at))
		return;
	while (!is_space(v, (struct position){ at.row, b->anchor.col - 1 }))
		b->anchor.col--;
	while (!is_space(v, (struct position){ at.row, at.col + 1 }))
		at.col++;
	drag(v, at);
}

void browse_mouse(struct terminal_view *v, const struct mouse *m)
{
	const struct frame_head *head = &v->frame.head;
	struct browse *b = &v->browse;
	struct position at = { head->top + m->row, (int)within(m->col, 0, head->cols - 1) };

	if (m->action == MOUSE_WHEEL && m->button <= WHEEL_DOWN) {
		begin(v, true);
		scroll_to(v, b->top + (m->button == WHEEL_UP ? -WHEEL_ROWS : WHEEL_ROWS));
	} else if (m->action == MOUSE_PRESS && m->button == MOUSE_LEFT) {
		press(v, at);
	} else if (m->action == MOUSE_DRAG && b->dragging) {
		drag(v, at);
	} else if (m->action == MOUSE_RELEASE && b->dragging) {
		b->dragging = false;
		if (b->selecting)
			terminal_view_copy(v);
	} else {
		return;
	}
	if (b->on && b->by_mouse && !b->dragging && b->top == head->live)
		terminal_view_follow(v);
	v->on.changed(v->arg);
}

struct terminal_view_position terminal_view_position(const struct terminal_view *v)
{
	const struct frame_head *head = &v->frame.head;

	return (struct terminal_view_position){ (int)(head->live - head->top),
						(int)(head->live - head->first) };
}
