/* A line of text that is being typed, with the editing keys of a shell. Zero is empty. */
#pragma once

#include "base/buf.h"
#include "tui/term/input.h"

enum { FIELD_MAX = 2048 };

struct field {
	struct buf text;
	size_t cursor;
};

void field_set(struct field *f, const char *text);

/* Takes a key or a paste. Control characters become spaces, and what is past the limit is lost. */
void field_input(struct field *f, const struct input *in);

/* Whether the key gives up on any prompt: Esc, Ctrl-C or Ctrl-G. */
bool field_cancels(struct key key);
