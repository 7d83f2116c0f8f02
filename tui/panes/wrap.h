/* Breaks raw text into rows without drawing it, so that a long diff can be laid out at once. */
#pragma once

#include <stddef.h>

/* The column after a tab. Stops count from the start of the row. */
static inline int wrap_tab(int column)
{
	return (column / 4 + 1) * 4;
}

/*
 * How many of the bytes make the first row, once line_addn has escaped them: at least a character,
 * and whole words if that leaves the row half full. No byte is dropped.
 */
size_t wrap_row(const char *text, size_t size, int width);
