/* The keys that the TUI suggests, as the keymap has them. */
#pragma once

#include "tui/core/state.h"

/* Appends hints while out stays within `width`. Returns the first that did not fit. */
const struct hint *key_hints_add(const struct app *app, const struct hint *hints, int width,
				 struct line *out);

/* Appends "^] then  ", unless the prefix has been pressed. */
void key_hints_prefix(const struct app *app, struct line *out);

/* What to type for an action that follows the prefix: "^] u", or ":undo" if it has no key. */
struct key_hints_text {
	char text[96];
};
struct key_hints_text key_hints_sequence(const struct app *app, enum action action);
