/* What the user has typed since the last Enter, for the label of a prompt's checkpoint. */
#pragma once

#include "base/buf.h"
#include "session/cells/frame.h"
#include "tui/term/input.h"

enum { TYPED_CHARS = 120 };

/* Zero is empty. */
struct typed {
	uint32_t chars[TYPED_CHARS];
	size_t count;   /* May be more than are kept. */
	bool continued; /* The last was a backslash, after which Enter is a new line. */
};

/* Follows one piece of input. Returns true for an Enter that submits something. */
bool typed_follow(struct typed *t, const struct input *in);

/*
 * Appends as much of it as the frame shows, so that a password is never taken. Returns true if that
 * is all of it.
 */
bool typed_label(const struct typed *t, const struct frame *f, struct buf *out);
