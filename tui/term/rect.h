/* A part of the window, in cells from its top left corner. */
#pragma once

#include <stdbool.h>
#include <sys/param.h>

struct rect {
	int top, left, rows, cols;
};

static inline bool rect_has(struct rect r, int row, int col)
{
	return row >= r.top && row < r.top + r.rows && col >= r.left && col < r.left + r.cols;
}

/* What a frame's border encloses. */
static inline struct rect rect_inside(struct rect frame)
{
	return (struct rect){ frame.top + 1, frame.left + 1, MAX(frame.rows - 2, 0),
			      MAX(frame.cols - 2, 0) };
}

static inline int clamp(int value, int least, int most)
{
	return MAX(MIN(value, most), least);
}
