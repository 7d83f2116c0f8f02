#include "tui/widgets/list.h"

enum { WHEEL_ROWS = 3, SEARCH_WIDTH = 512 };

static void settle(struct list *l)
{
	int rows = MAX(l->area.rows, 1);

	l->cursor = clamp(l->cursor, 0, l->count - 1);
	if (!l->cursorless)
		l->top = clamp(l->top, l->cursor - rows + 1, l->cursor);
	l->top = clamp(l->top, 0, l->count - rows);
}

void list_fit(struct list *l, struct rect area, int count)
{
	l->area = area;
	l->count = count;
	settle(l);
}

static void step(struct list *l, int rows, bool window_too)
{
	l->cursor += rows;
	if (l->cursorless || window_too)
		l->top += rows;
	settle(l);
	if (l->cursorless)
		l->cursor = l->top;
}

bool list_move(struct list *l, enum action action)
{
	int page = MAX(l->area.rows - 1, 1), half = MAX(page / 2, 1);
	const int distance[ACTIONS] = {
		[ACTION_UP] = -1,
		[ACTION_DOWN] = 1,
		[ACTION_HALF_UP] = -half,
		[ACTION_HALF_DOWN] = half,
		[ACTION_PAGE_UP] = -page,
		[ACTION_PAGE_DOWN] = page,
		[ACTION_TOP] = -l->count - 1,
		[ACTION_BOTTOM] = l->count + 1,
	};

	if (distance[action])
		step(l, distance[action], action != ACTION_UP && action != ACTION_DOWN);
	return distance[action] != 0;
}

bool list_mouse(struct list *l, const struct mouse *m)
{
	int index = l->top + m->row - l->area.top;

	if (!rect_has(l->area, m->row, m->col))
		return false;
	if (m->action == MOUSE_WHEEL && m->button <= WHEEL_DOWN) {
		int rows = l->count > l->area.rows ? WHEEL_ROWS : 1;

		step(l, m->button == WHEEL_UP ? -rows : rows, true);
		return true;
	}
	if (m->action != MOUSE_PRESS || m->button != MOUSE_LEFT || index >= l->count)
		return false;
	l->cursor = index;
	return true;
}

bool list_search(struct list *l, const char *text, bool backward, list_row_fn *row, const void *arg)
{
	for (int n = 1; n <= l->count; n++) {
		int index = (l->cursor + l->count + (backward ? -n : n)) % l->count;
		AUTO_LINE struct line line = { 0 };

		row(arg, index, SEARCH_WIDTH, &line);
		if (line_mark(&line, text)) {
			l->cursor = index;
			l->top = index - l->area.rows / 2;
			settle(l);
			return true;
		}
	}
	return false;
}

void list_draw(const struct list *l, const struct paint *p, bool show_cursor, const char *mark,
	       list_row_fn *row, const void *arg)
{
	for (int i = l->top; i < MIN(l->count, l->top + l->area.rows); i++) {
		struct line line = { 0 };

		row(arg, i, paint_row_width(l->area), &line);
		line_mark(&line, mark);
		paint_row(p, l->area, i - l->top, &line, show_cursor && i == l->cursor);
	}
}

void list_describe(const struct list *l, struct line *out)
{
	int below = l->count - l->top - l->area.rows;

	if (l->top > 0)
		line_addf(out, TONE_DIM, "%s↑%d", out->count ? " " : "", l->top);
	if (below > 0)
		line_addf(out, TONE_DIM, "%s↓%d", out->count ? " " : "", below);
}
