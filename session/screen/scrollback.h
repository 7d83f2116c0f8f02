/*
 * The scrollback: rows that have left the top of the screen, packed, and numbered from the start.
 */
#pragma once

#include "session/screen/grid.h"

/* Zero, with a limit, is empty. */
struct scrollback {
	size_t limit;  /* In lines as they were printed, however they are wrapped. */
	int64_t first; /* The oldest row's number. */
	size_t count;  /* Rows. */
	size_t lines, bytes, head, room;
	struct packed **ring, *scratch;
};

/* The number that the next row will get, which is that of the screen's top row. */
int64_t scrollback_end(const struct scrollback *h);

void scrollback_push(struct scrollback *h, const struct row *row);

/* Forgets the oldest rows until it is within its limit of lines, and a kilobyte for each. */
void scrollback_trim(struct scrollback *h);

/* Unpacks a row that it has, as far as `cols` columns. */
void scrollback_get(const struct scrollback *h, int64_t number, struct row *out, int cols);

void scrollback_drop_newest(struct scrollback *h);
void scrollback_clear(struct scrollback *h); /* Frees its memory too. */
