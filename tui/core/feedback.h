/*
 * What the TUI has to say. A message stays until a key is pressed after there was time to read it.
 */
#pragma once

#include "tui/core/state.h"
#include "tui/widgets/page.h"

enum { MESSAGE_ROWS_MAX = 5 }; /* A long message grows upward, over the panes. */

void feedback_open(struct app *app);
void feedback_close(struct app *app);

PRINTF(3, 4) void feedback_add(struct app *app, enum tone tone, const char *fmt, ...);
#define feedback_say(app, ...) feedback_add(app, TONE_PLAIN, __VA_ARGS__)
#define feedback_fail(app, ...) feedback_add(app, TONE_BAD, __VA_ARGS__)
void feedback_notices(struct app *app); /* Says those of the session's that are new. */

/* Withdraws the message: at once, or only if it has been there for a while. */
void feedback_dismiss(struct app *app, bool at_once);

/* Appends the message to show, if there is one. */
void feedback_current(const struct app *app, struct line *out);

/* Adds those that are kept, newest first. */
void feedback_write(const struct app *app, struct page *page);
