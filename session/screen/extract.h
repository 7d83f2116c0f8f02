/* The text of the screen and the scrollback, for copying and searching. */
#pragma once

#include "session/screen/emulator.h"

/*
 * Appends the text from one cell to another, both included, as UTF-8. Wrapped rows are joined and
 * trailing space is cut. Returns false if it stopped at SCREEN_TEXT_MAX bytes.
 */
bool extract_text(const struct emulator *em, struct position from, struct position to,
		  struct buf *out);

/* Moves *at to the next match beyond it, going round at the end. *end is the match's last cell. */
bool extract_search(const struct emulator *em, const char *text, bool backward, struct position *at,
		    struct position *end);
