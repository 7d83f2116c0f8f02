/*
 * A streaming filter for sandbox output that is written straight to a terminal. What comes out is
 * valid UTF-8 and sequences that were rebuilt from a short list, however the input was cut up.
 * Nothing that makes a terminal answer, or reaches beyond its cells, is on that list.
 */
#pragma once

#include "base/buf.h"

enum sanitize_level {
	SANITIZE_TEXT,   /* Text, tabs, newlines, colours, and redrawing of the current line. */
	SANITIZE_SCREEN, /* Also what full-screen programs need: motion, erasing, input modes. */
};

struct sanitizer *sanitize_new(enum sanitize_level level);

/* Appends to out what may be shown. */
void sanitize_feed(struct sanitizer *z, const void *bytes, size_t size, struct buf *out);

/* Appends whatever undoes the colours and modes that the stream has left set. */
void sanitize_finish(struct sanitizer *z, struct buf *out);

void sanitize_free(struct sanitizer *z); /* Accepts NULL. */
