/* Puts lines and borders on the screen, in whatever colours and characters the terminal has. */
#pragma once

#include "tui/term/rect.h"
#include "tui/widgets/line.h"

struct term;

struct paint {
	struct term *term;
	bool light;
};

/* Draws l, clipped to cols, and empties it. What lies beyond its end is left as it was. */
void paint_line(const struct paint *p, int row, int col, int cols, struct line *l);

/* The same for row `index` of a list, which has a margin each side for the selection's mark. */
void paint_row(const struct paint *p, struct rect area, int index, struct line *l, bool selected);

/* How much text such a row holds. */
static inline int paint_row_width(struct rect area)
{
	return MAX(area.cols - 2, 1);
}

/* Draws the frames' borders, joined where they meet. Neighbours share a row or a column. */
void paint_frames(const struct paint *p, const struct rect *frames, size_t count);

/* Writes in a border, at its left and right ends, and empties both. `right` may be NULL. */
void paint_caption(const struct paint *p, struct rect frame, struct line *left, struct line *right);

/* A caption in a frame's top border whose left end says whether the frame has the keys. */
void paint_title(const struct paint *p, struct rect frame, const char *title, struct line *right,
		 bool focused);
