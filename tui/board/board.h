/* The board: every session and every request, and what can be done about them. */
#pragma once

#include "tui/core/state.h"

/* Opens it with the cursor on that session, or with NULL on the window's own. */
void board_show(struct app *app, const char *name);

/* Whether the user is looking at it, or at a page that leads back to it. */
bool board_is_shown(const struct app *app);

/* Releases what is no longer needed. Not from within a client's callback. */
void board_tend(struct app *app);
void board_close(struct app *app); /* Before rpc_forget. */

/* The actions that work outside the board too. An argument is the command prompt's, or NULL. */
void board_or_switch(struct app *app, const char *name);
void board_next_waiting(struct app *app);
void board_new(struct app *app, const char *task);
void board_fork(struct app *app, const char *checkpoint);
void board_check(struct app *app, const char *command);
