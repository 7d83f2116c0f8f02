#include "session/screen/reflow.h"

#include <sys/param.h>

#include "base/mem.h"

/* Below this width the scrollback keeps its wrapping, which would only multiply its rows. */
enum { NARROWEST = 20 };

struct flow {
	struct scrollback *to;
	struct row *row; /* The one being filled. */
	int cols;
	int64_t cursor_row;
	int cursor_col;
};

static void end_row(struct flow *f, bool wrapped)
{
	f->row->wrapped = wrapped;
	scrollback_push(f->to, f->row);
	row_clear(f->row);
}

static bool is_blank(const struct cell *c, bool spaces_too)
{
	return (!c->glyph || (spaces_too && c->glyph == ' ')) && !c->style.bg &&
	       !(c->style.attrs & (STYLE_REVERSE | STYLE_UNDERLINES));
}

static int length_of(const struct row *row)
{
	int length = row->used;

	while (length && is_blank(&row->cells[length - 1], !row->wrapped))
		length--;
	return length;
}

static void mark_cursor(struct flow *f, int back)
{
	f->cursor_row = scrollback_end(f->to);
	f->cursor_col = MAX(f->row->used - back, 0);
}

/* cursor is its column if it is in this row, and otherwise -1. */
static void pour(struct flow *f, const struct row *row, int cursor)
{
	int length = MAX(length_of(row), cursor);

	for (int col = 0; col < length; col++) {
		uint32_t glyph = row->cells[col].glyph;

		if (glyph & CELL_WIDE && f->cols < 2)
			glyph &= ~(uint32_t)CELL_WIDE;
		if (!(glyph & CELL_TAIL) && f->row->used + (glyph & CELL_WIDE ? 2 : 1) > f->cols)
			end_row(f, true);
		if (col == cursor)
			mark_cursor(f, glyph & CELL_TAIL ? 1 : 0);
		if (!(glyph & CELL_TAIL))
			row_put(f->row, f->row->used, glyph, &row->cells[col].style);
	}
	if (cursor == length)
		mark_cursor(f, 0);
	if (!row->wrapped)
		end_row(f, false);
}

static void pour_history(struct flow *f)
{
	struct scrollback old = *f->to;
	AUTO_FREE struct row *row = row_new(SCREEN_COLS_MAX);

	*f->to = (struct scrollback){ .limit = old.limit, .first = old.first };
	for (int64_t number = old.first; number < scrollback_end(&old); number++) {
		scrollback_get(&old, number, row, SCREEN_COLS_MAX);
		pour(f, row, -1);
	}
	scrollback_clear(&old);
}

/* Moves the rows from `top` on out of the history, into a new grid. */
static void refill(struct grid *g, struct scrollback *h, int64_t top, int rows, int cols)
{
	grid_free(g);
	grid_init(g, rows, cols);
	while (scrollback_end(h) > top) {
		int64_t number = scrollback_end(h) - 1;

		if (number - top < rows)
			scrollback_get(h, number, g->at[number - top], cols);
		scrollback_drop_newest(h);
	}
	scrollback_trim(h);
}

void reflow(struct grid *g, struct scrollback *h, int rows, int cols, struct point *cursor)
{
	AUTO_FREE struct row *filling = row_new(cols);
	struct flow f = { .to = h, .row = filling, .cols = cols };
	int last = g->rows - 1;

	while (last > cursor->row && !length_of(g->at[last]))
		last--;
	if (cols != g->cols && cols >= NARROWEST)
		pour_history(&f);

	/* A screen that was full draws on the scrollback to stay full. */
	bool draws = last == g->rows - 1 && cols >= NARROWEST;
	int64_t earliest = draws ? h->first : scrollback_end(h);

	g->at[last]->wrapped = false;
	for (int i = 0; i <= last; i++)
		pour(&f, g->at[i], i == cursor->row ? cursor->col : -1);

	int64_t top = MIN(MAX(scrollback_end(h) - rows, earliest), f.cursor_row);

	refill(g, h, top, rows, cols);
	*cursor = (struct point){ (int)(f.cursor_row - top), f.cursor_col };
}
