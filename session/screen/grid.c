#include "session/screen/grid.h"

#include <sys/param.h>

#include "base/mem.h"

struct row *row_new(int cols)
{
	return xcalloc(1, sizeof(struct row) + (size_t)cols * sizeof(struct cell));
}

void row_clear(struct row *row)
{
	memset(row->cells, 0, (size_t)row->used * sizeof *row->cells);
	row->used = 0;
	row->wrapped = false;
}

/* Blanks a wide cell that lies across the left edge of col. */
static void split(struct row *row, int col)
{
	if (col < row->used && row->cells[col].glyph & CELL_TAIL)
		row->cells[col - 1].glyph = row->cells[col].glyph = 0;
}

void row_put(struct row *row, int col, uint32_t glyph, const struct style *style)
{
	int end = col + (glyph & CELL_WIDE ? 2 : 1);

	split(row, col);
	split(row, end);
	row->cells[col] = (struct cell){ glyph, *style };
	if (glyph & CELL_WIDE)
		row->cells[col + 1] = (struct cell){ CELL_TAIL, *style };
	row->used = MAX(row->used, end);
}

void row_put_ascii(struct row *row, int col, const char *text, int size, const struct style *style)
{
	struct cell cell = { .style = *style };

	split(row, col);
	split(row, col + size);
	for (int i = 0; i < size; i++) {
		cell.glyph = (uint8_t)text[i];
		row->cells[col + i] = cell;
	}
	row->used = MAX(row->used, col + size);
}

void grid_init(struct grid *g, int rows, int cols)
{
	*g = (struct grid){ rows, cols, xcalloc((size_t)rows, sizeof(struct row *)) };
	for (int i = 0; i < rows; i++)
		g->at[i] = row_new(cols);
}

void grid_free(struct grid *g)
{
	for (int i = 0; i < g->rows; i++)
		free(g->at[i]);
	free(g->at);
	*g = (struct grid){ 0 };
}

static void fill(struct row *row, int from, int to, uint32_t bg)
{
	for (int col = from; col < to; col++)
		row->cells[col] = (struct cell){ .style.bg = bg };
	if (bg)
		row->used = MAX(row->used, to);
}

void grid_erase(struct grid *g, int row, int from, int to, uint32_t bg)
{
	struct row *r = g->at[row];

	split(r, from);
	split(r, to);
	if (to == g->cols)
		r->wrapped = false;
	if (bg || to < r->used) {
		fill(r, from, to, bg);
	} else if (from < r->used) {
		memset(&r->cells[from], 0, (size_t)(r->used - from) * sizeof *r->cells);
		r->used = from;
	}
}

void grid_scroll(struct grid *g, int top, int bottom, int up, uint32_t bg)
{
	size_t size = (size_t)(bottom - top - 1) * sizeof(struct row *);
	int from = up > 0 ? top : bottom - 1, to = up > 0 ? bottom - 1 : top;
	struct row **at = g->at + top;

	for (int i = 0; i < MIN(abs(up), bottom - top); i++) {
		struct row *gone = g->at[from];

		memmove(up > 0 ? at : at + 1, up > 0 ? at + 1 : at, size);
		g->at[to] = gone;
		grid_erase(g, to, 0, g->cols, bg);
	}
}

void grid_shift(struct grid *g, int row, int from, int left, uint32_t bg)
{
	struct row *r = g->at[row];
	int gone = MIN(abs(left), g->cols - from);
	size_t size = (size_t)(g->cols - from - gone) * sizeof *r->cells;

	split(r, from);
	split(r, left > 0 ? from + gone : g->cols - gone);
	if (left > 0) {
		memmove(r->cells + from, r->cells + from + gone, size);
		fill(r, g->cols - gone, g->cols, bg);
	} else {
		memmove(r->cells + from + gone, r->cells + from, size);
		r->used = MIN(r->used + gone, g->cols);
		fill(r, from, from + gone, bg);
	}
}

void grid_crop(struct grid *g, int rows, int cols)
{
	struct grid old = *g;

	grid_init(g, rows, cols);
	for (int i = 0; i < MIN(rows, old.rows); i++) {
		split(old.at[i], cols);
		g->at[i]->used = MIN(old.at[i]->used, cols);
		memcpy(g->at[i]->cells, old.at[i]->cells,
		       (size_t)g->at[i]->used * sizeof(struct cell));
	}
	grid_free(&old);
}
