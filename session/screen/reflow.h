/* Gives the main screen and its scrollback a new size, and wraps their lines anew. */
#pragma once

#include "session/screen/scrollback.h"

/* The cursor stays with its text. It may be just past the last column, before and after. */
void reflow(struct grid *g, struct scrollback *h, int rows, int cols, struct point *cursor);
