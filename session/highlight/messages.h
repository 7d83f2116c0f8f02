/* The messages of bellglass-highlight, which says what each byte of some code is. */
#pragma once

#include "base/ipc/message.h"

enum ink { INK_NONE, INK_KEYWORD, INK_STRING, INK_COMMENT, INK_NUMBER, INK_NAME, INK_TYPE, INKS };

enum { HIGHLIGHT_TEXT_MAX = 32 << 10 };

struct highlight_text {
	const char *name; /* The file's, which chooses the language. */
	struct bytes text;
	bool resume; /* It follows the last text, perhaps within a comment or a string. */
};
LAYOUT(highlight_text, FIELD_MAX(name, 4096), FIELD_MAX(text, HIGHLIGHT_TEXT_MAX), FIELD(resume))

struct highlight_inks {
	bool known;        /* The language is. */
	struct bytes inks; /* One for each byte of the text. */
};
LAYOUT(highlight_inks, FIELD(known), FIELD_MAX(inks, HIGHLIGHT_TEXT_MAX))
