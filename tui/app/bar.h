/* The bar at the bottom: a question, the request that waits, a message, or the keys to press. */
#pragma once

#include "tui/core/state.h"

enum { MESSAGE_ROWS_MAX = 5 }; /* A long message grows upward, over the panes. */

/* Returns true if it has covered a part of the panes or taken the cursor. */
bool bar_draw(struct app *app);

/* Whether the next key is the bar's, so that no pane shows a cursor. */
bool bar_has_keys(const struct app *app);

/* Appends hints while out stays within `width`. Returns the first that did not fit. */
const struct hint *bar_hints(const struct app *app, const struct hint *hints, int width,
			     struct line *out);

/* Appends "^] then  ", unless the prefix has been pressed. */
void bar_prefix(const struct app *app, struct line *out);

/* What to type for an action that follows the prefix: "^] u", or ":undo" if it has no key. */
struct bar_text {
	char text[96];
};
struct bar_text bar_sequence(const struct app *app, enum action action);
