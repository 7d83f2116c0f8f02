/* Draws a frame's cells with ncurses. */
#pragma once

#include "session/cells/frame.h"
#include "tui/term/rect.h"
#include "tui/term/term.h"

struct painting {
	const struct frame *frame;
	struct rect area;
	struct point skip; /* Rows and columns of the frame that lie above and left of it. */
	bool marked;       /* Whether the cells from `from` to `to` are shown reversed. */
	struct position from, to;
};

/* What was painted last, so that a key's echo costs one row. Zero is nothing. */
struct painted {
	struct painting as;
	struct frame_head head;
	uint64_t serial;
	unsigned era;
	bool overprinted[SCREEN_ROWS_MAX]; /* Those rows are given to every flush. */
};

void paint_frame(struct term *t, const struct painting *p, struct painted *last);
