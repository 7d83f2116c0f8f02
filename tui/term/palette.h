/* Styles, as near as a terminal and ncurses can give them. */
#pragma once

#include <curses.h>

#include "session/cells/style.h"

enum { TRUECOLOUR = 1 << 24 };

/* The style with each colour replaced by the nearest of that many: 0, 8, 16, 256 or TRUECOLOUR. */
struct style palette_reduce(struct style style, int colours);

/* For a reduced style. A pair holds for the frame that is being drawn. */
attr_t palette_attrs(const struct style *style);
short palette_pair(const struct style *style);

/* Goes up when a pair is given other colours, because there are no more. */
unsigned palette_recycled(void);
