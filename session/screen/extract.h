/* The text of the screen and the scrollback, for copying and searching. */
#pragma once

#include "session/screen/emulator.h"

struct position {
	int64_t row; /* As the history numbers them. */
	int col;
};

enum { EXTRACT_MAX = 2 << 20 };

/*
 * Appends the text from one cell to another, both included, as UTF-8. Wrapped rows are joined and
 * trailing space is cut. Returns false if it stopped at EXTRACT_MAX bytes.
 */
bool extract_text(const struct emulator *em, struct position from, struct position to,
		  struct buf *out);

/* Moves *at to the next match beyond it, going round at the end. *end is the match's last cell. */
bool extract_search(const struct emulator *em, const char *text, bool backward, struct position *at,
		    struct position *end);
