/* Spells input the way that a program has asked for it. */
#pragma once

#include "base/buf.h"
#include "session/cells/modes.h"
#include "tui/term/input.h"

/* A key that is sent as CSI or SS3 and a letter, or else as CSI number ~. Ends with a zero code. */
struct key_spelling {
	uint32_t code;
	char letter;
	int number;
};
extern const struct key_spelling key_spellings[];

/* Appends nothing for what the program does not want. A mouse's place is in its own screen. */
void encode_input(const struct input *in, const struct modes *modes, struct buf *out);
