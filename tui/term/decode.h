/* Turns a terminal's bytes into input. It knows xterm's, rxvt's and kitty's ways to send a key. */
#pragma once

#include "session/cells/lexer.h"
#include "tui/term/input.h"

/* Set the first three; the rest starts as zero. */
struct decoder {
	void (*input)(void *arg, const struct input *in);
	/* Offered each control sequence first. Returns true if it was an answer to a query. */
	bool (*answer)(void *arg, const struct token *t);
	void *arg;

	struct buf pending, paste;
	bool pasting, overflowed;
};

enum decode_wait {
	DECODE_DONE,
	DECODE_ESCAPE,  /* A lone ESC is left: the Esc key, unless more is on its way. */
	DECODE_PARTIAL, /* Part of a sequence. */
	DECODE_PASTING,
};

enum decode_wait decode_feed(struct decoder *d, const void *bytes, size_t size);

/* No more is coming: takes what is left for keys, or ends the paste. */
void decode_flush(struct decoder *d);
void decode_free(struct decoder *d);
