/* What the terminfo database says of the user's terminal, and ncurses' start on it. */
#pragma once

#include <curses.h>

#include "base/buf.h"

struct terminfo {
	bool truecolour; /* As far as its name and the environment tell. */
	bool modest;     /* A console or a VT, which would print what it does not know. */
	char *enter, *leave;
	const char *show_cursor, *hide_cursor;
	struct buf direct; /* Its description with 24-bit colour added, compiled; or empty. */
};

int terminfo_load(struct terminfo *info, struct err *e);
void terminfo_free(struct terminfo *info);

/*
 * newterm and start_color. Where it can, it gives ncurses more than 256 COLORS: then a number up to
 * 255 is a palette entry still, and DIRECT_RGB plus 24 bits is that colour.
 */
enum { DIRECT_RGB = 1 << 24 };
SCREEN *terminfo_start(const struct terminfo *info, FILE *out, FILE *in);
