/*
 * Cells that ncurses has no way to say: joined emoji, hyperlinks, curly underlines, struck text. It
 * draws a plain stand-in of the same width, and these are written over the stand-ins afterwards.
 */
#pragma once

#include <curses.h>

#include "base/buf.h"
#include "session/cells/cell.h"

struct overprint {
	int row, col, width;
	cchar_t stand_in;
	struct style style;
	struct cluster cluster;
	size_t link; /* Where its address starts in `links`, if style.link is set. */
};

/* Zero is empty. */
struct overprints {
	struct overprint *at;
	size_t count, room;
	struct buf links;
	struct buf output; /* What the last frame's came to. */
	int first_row, end_row;
};

void overprint_add(struct overprints *all, struct overprint cell, const char *link);

/*
 * Before doupdate: turns those that no window has covered into `output`, and has ncurses redraw the
 * rows where others were. Returns true if they differ from the last frame's.
 */
bool overprint_settle(struct overprints *all);
void overprint_free(struct overprints *all);
