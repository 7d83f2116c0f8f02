/*
 * What the TUI has to say. A message stays until a key is pressed after there was time to read it.
 */
#pragma once

#include "tui/core/state.h"

void feedback_open(struct app *app);
void feedback_close(struct app *app);

PRINTF(2, 3) void feedback_say(struct app *app, const char *fmt, ...);
PRINTF(2, 3) void feedback_fail(struct app *app, const char *fmt, ...);
void feedback_notices(struct app *app); /* Says those of the session's that are new. */

/* Withdraws the message: at once, or only if it has been there for a while. */
void feedback_dismiss(struct app *app, bool at_once);

/* Appends the message to show, if there is one. */
void feedback_current(const struct app *app, struct line *out);

/* Opens the dialog of earlier ones. */
void messages_show(struct app *app, const char *argument);
