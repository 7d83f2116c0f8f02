/* Looking back through a task's output: scrolling, searching, selecting and copying. */
#include <errno.h>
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
		view_send(v, MESSAGE(screen_scroll, b->top));
	}
	b->by_mouse &= by_mouse;
	b->on = true;
	return true;
}

void terminal_view_follow(struct terminal_view *v)
{
	struct browse *b = &v->browse;

	if (b->on)
		view_send(v, MESSAGE(screen_scroll, -1));
	*b = (struct browse){ .needle = b->needle };
}

/* Scrolls to `top`, and keeps the cursor in sight. */
static void scroll_to(struct terminal_view *v, int64_t top)
{
	const struct frame_head *head = &v->frame.head;
	struct browse *b = &v->browse;

	top = within(top, head->first, head->live);
	if (top != b->top)
		view_send(v, MESSAGE(screen_scroll, top));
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

static struct position destination(const struct terminal_view *v, enum action motion)
{
	const struct frame_head *head = &v->frame.head;
	struct position at = v->browse.cursor;

	switch (motion) {
	case ACTION_UP:
	case ACTION_DOWN:
		return (struct position){ at.row + (motion == ACTION_UP ? -1 : 1), at.col };
	case ACTION_LEFT:
	case ACTION_RIGHT:
		return (struct position){ at.row, at.col + (motion == ACTION_LEFT ? -1 : 1) };
	case ACTION_WORD_BACK:
	case ACTION_WORD_NEXT:
		return word_from(v, at, motion == ACTION_WORD_BACK ? -1 : 1);
	case ACTION_LINE_START:
	case ACTION_LINE_END:
		return (struct position){ at.row,
					  motion == ACTION_LINE_END ? line_end(v, at.row) : 0 };
	case ACTION_TOP:
		return (struct position){ head->first, 0 };
	case ACTION_BOTTOM:
		return (struct position){ head->live + head->rows - 1, 0 };
	default:
		return at;
	}
}

bool terminal_view_move(struct terminal_view *v, enum action motion)
{
	struct browse *b = &v->browse;
	int page = MAX(v->frame.head.rows - 1, 1), half = MAX(page / 2, 1);
	int rows = motion == ACTION_PAGE_UP     ? -page
		   : motion == ACTION_PAGE_DOWN ? page
		   : motion == ACTION_HALF_UP   ? -half
		   : motion == ACTION_HALF_DOWN ? half
						: 0;

	if (motion != ACTION_SCROLL && (motion < ACTION_UP || motion > ACTION_BOTTOM) &&
	    (motion < ACTION_WORD_BACK || motion > ACTION_LINE_END))
		return false;
	if (!begin(v, false))
		return true;
	b->matched = false;
	b->cursor.row += rows;
	scroll_to(v, b->top + rows);
	go_to(v, destination(v, motion));
	v->on.changed(v->arg);
	return true;
}

static struct position checked(const struct terminal_view *v, struct position at)
{
	const struct frame_head *head = &v->frame.head;

	return (struct position){ within(at.row, head->first, head->live + head->rows - 1),
				  clamp(at.col, 0, head->cols - 1) };
}

static void on_found(void *arg, struct message *reply, const struct err *why)
{
	struct terminal_view *v = arg;
	struct browse *b = &v->browse;
	int rows = v->frame.head.rows;

	if (b->on && !reply && why->code == ENOENT)
		view_say(v, "not found: %.*s", QUOTE_MAX, b->needle);
	if (!b->on || !reply)
		return;

	const struct screen_range *match = reply->body;
	struct position at = checked(v, match->from);

	if (at.row < b->top || at.row >= b->top + rows)
		scroll_to(v, at.row - rows / 2);
	go_to(v, at);
	b->matched = !b->selecting;
	if (b->matched)
		b->anchor = checked(v, match->to);
	v->on.changed(v->arg);
}

void terminal_view_search(struct terminal_view *v, const char *text, bool backward)
{
	struct browse *b = &v->browse;

	free(b->needle);
	b->needle = xstrdup(text);
	if (begin(v, false) && v->channel)
		channel_call(v->channel, MESSAGE(screen_search, text, backward, b->cursor),
			     screen_range_layout, -1, on_found, v);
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

static void on_copied(void *v, struct message *reply, UNUSED const struct err *why)
{
	if (!reply)
		return;

	const struct screen_text *copied = reply->body;
	size_t size = view_to_clipboard(v, copied->text, strlen(copied->text));

	view_say(v, "copied %s%s", copied->whole ? "" : "only the first ",
		 units_show_size((int64_t)size).text);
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
	if (v->channel)
		channel_call(v->channel, MESSAGE(screen_range, p.from, p.to), screen_text_layout,
			     -1, on_copied, v);
	b->selecting = false;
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
