/* The TUI's tie to one session: its topics, and the state that goes when the session does. */
#pragma once

#include "tui/core/state.h"

void attachment_join(struct app *app, struct client *client);
void attachment_part(struct app *app); /* Leaves app->client open. */

/* For app->switch_to. */
void attachment_switch(struct app *app, const char *name);

/* Ends the TUI. The session runs on. */
void attachment_leave(struct app *app);

/* Falls back on the board if the session has ended under it. Not from a client's callback. */
void attachment_tend(struct app *app);
