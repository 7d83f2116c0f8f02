/* A screenful of cells. Callers keep rows and columns within it. No wide cell is left in half. */
#pragma once

#include "session/cells/cell.h"

struct row {
	int used;     /* The cells from here on are empty. */
	bool wrapped; /* Its text goes on in the next row. */
	struct cell cells[];
};

struct grid {
	int rows, cols;
	struct row **at;
};

struct row *row_new(int cols);
void row_clear(struct row *row);

/* Writes a glyph, and its tail if it is wide. */
void row_put(struct row *row, int col, uint32_t glyph, const struct style *style);
void row_put_ascii(struct row *row, int col, const char *text, int size, const struct style *style);

void grid_init(struct grid *g, int rows, int cols);
void grid_free(struct grid *g);

/* In these, `to` and `bottom` are one past the end, and bg is the colour of what is vacated. */
void grid_erase(struct grid *g, int row, int from, int to, uint32_t bg);
void grid_scroll(struct grid *g, int top, int bottom, int up, uint32_t bg);
void grid_shift(struct grid *g, int row, int from, int left, uint32_t bg);

/* Changes the size, and cuts off what does not fit. */
void grid_crop(struct grid *g, int rows, int cols);
