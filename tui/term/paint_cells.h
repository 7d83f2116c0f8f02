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

void paint_frame(struct term *t, const struct painting *p);
