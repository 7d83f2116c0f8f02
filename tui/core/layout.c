#include "tui/core/layout.h"

enum {
	WHOLE = 1000,
	PANE_ROWS_MIN = 2, /* With one border. */
	PANE_COLS_MIN = 14,
	SIDE_COLS_MAX = 96,
	STACKED_ROWS_MIN = 12,
	SIDE_BY_SIDE_MIN = 72,
};

struct layout layout_usual(void)
{
	return (struct layout){ .hidden[PANE_SHELL] = true };
}

static int extent(const struct split *s)
{
	return (s->upright ? s->whole.cols : s->whole.rows) - 1;
}

static int origin(const struct split *s)
{
	return s->upright ? s->whole.left : s->whole.top;
}

static int usual_offset(enum divider divider, const struct split *s)
{
	int size = extent(s);

	if (divider == DIVIDER_GROUPS && s->upright)
		return size - MIN(size * 2 / 5, SIDE_COLS_MAX);
	if (divider == DIVIDER_SIDE)
		return s->upright ? size / 2 : size - MIN(clamp(size * 3 / 10, 5, 14), size / 2);
	return size * 3 / 5;
}

/* Gives `whole` to the halves that show, which then share a border. */
static void divide(struct layout *l, enum divider divider, struct rect whole, bool upright,
		   const bool shown[2], struct rect halves[2])
{
	struct split s = { .whole = whole, .upright = upright };
	int least = upright ? PANE_COLS_MIN : PANE_ROWS_MIN, share = l->share[divider][upright];

	for (int i = 0; i < 2; i++)
		halves[i] = shown[i] ? whole : (struct rect){ 0 };
	if (!shown[0] || !shown[1] || !whole.rows)
		return;

	int offset = share ? (share * extent(&s) + WHOLE / 2) / WHOLE : usual_offset(divider, &s);

	/* Each group needs room for two panes. */
	least = MIN(divider == DIVIDER_GROUPS && !upright ? 2 * least : least, extent(&s) / 2);
	offset = clamp(offset, least, extent(&s) - least);
	s.at = origin(&s) + offset;
	l->splits[divider] = s;
	if (upright) {
		halves[0].cols = offset + 1;
		halves[1].left += offset;
		halves[1].cols -= offset;
	} else {
		halves[0].rows = offset + 1;
		halves[1].top += offset;
		halves[1].rows -= offset;
	}
}

static void place_panes(struct layout *l)
{
	bool wide = l->body.cols >= LAYOUT_WIDE, shown[PANES];
	bool one_group = !wide && l->body.rows < STACKED_ROWS_MIN;
	struct rect groups[2];

	for (enum pane p = 0; p < PANES; p++)
		shown[p] = l->zoomed ? p == l->focus
				     : !l->hidden[p] && (!one_group || p / 2 == l->focus / 2);

	bool group_shown[2] = { shown[PANE_AGENT] || shown[PANE_SHELL],
				shown[PANE_CHANGES] || shown[PANE_EGRESS] };

	divide(l, DIVIDER_GROUPS, l->body, wide, group_shown, groups);
	divide(l, DIVIDER_TERMINALS, groups[0], false, &shown[PANE_AGENT], &l->frames[PANE_AGENT]);
	divide(l, DIVIDER_SIDE, groups[1], !wide && l->body.cols >= SIDE_BY_SIDE_MIN,
	       &shown[PANE_CHANGES], &l->frames[PANE_CHANGES]);
}

void layout_plan(struct layout *l, int rows, int cols)
{
	for (enum divider d = 0; d < DIVIDERS; d++)
		l->splits[d] = (struct split){ 0 };
	for (enum pane p = 0; p < PANES; p++)
		l->frames[p] = (struct rect){ 0 };
	l->cramped = rows < LAYOUT_ROWS_MIN || cols < LAYOUT_COLS_MIN;
	if (l->cramped) {
		/* The frame lies just outside the window. */
		l->body = l->frames[l->focus] = (struct rect){ -1, -1, rows + 2, cols + 2 };
		l->bar = (struct rect){ 0 };
		return;
	}
	l->body = (struct rect){ 1, 0, rows - 3, cols };
	l->bar = (struct rect){ rows - 3, 0, 3, cols };
	place_panes(l);
}

enum pane layout_neighbour(const struct layout *l, int step)
{
	enum pane p = l->focus;

	do
		p = (enum pane)(((int)p + PANES + step) % PANES);
	while (l->hidden[p] && p != l->focus);
	return p;
}

static void put_divider(struct layout *l, enum divider divider, int at)
{
	const struct split *s = &l->splits[divider];

	if (s->whole.rows)
		l->share[divider][s->upright] =
			clamp(((at - origin(s)) * WHOLE + extent(s) / 2) / extent(s), 1, WHOLE);
}

bool layout_nudge(struct layout *l, bool upright, int cells)
{
	const enum divider nearest[] = { l->focus < PANE_CHANGES ? DIVIDER_TERMINALS : DIVIDER_SIDE,
					 DIVIDER_GROUPS, DIVIDER_SIDE };

	for (int i = 0; i < DIVIDERS; i++) {
		const struct split *s = &l->splits[nearest[i]];

		if (s->whole.rows && s->upright == upright) {
			put_divider(l, nearest[i], s->at + cells);
			return true;
		}
	}
	return false;
}

enum divider layout_divider_at(const struct layout *l, int row, int col)
{
	enum divider d = 0;

	while (d < DIVIDERS && !(rect_has(l->splits[d].whole, row, col) &&
				 l->splits[d].at == (l->splits[d].upright ? col : row)))
		d++;
	return d;
}

enum pane layout_pane_at(const struct layout *l, int row, int col)
{
	enum pane p = 0;

	for (; p < PANES; p++) {
		struct rect r = rect_inside(l->frames[p]);

		if (rect_has((struct rect){ r.top - 1, r.left, r.rows + 1, r.cols }, row, col))
			break;
	}
	return p;
}

void layout_drag(struct layout *l, enum divider divider, int row, int col)
{
	put_divider(l, divider, l->splits[divider].upright ? col : row);
}
