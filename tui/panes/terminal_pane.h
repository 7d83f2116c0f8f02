/* The two panes that hold a program: the agent's, and a shell in the same sandbox. */
#pragma once

#include "tui/core/state.h"

extern const struct panel terminal_panel;

void terminals_open(struct app *app);
void terminals_close(struct app *app);      /* Hangs up on the shell. */
void terminals_drop_ended(struct app *app); /* Closes the shell's pane if its program has ended. */

/* To the focused pane, if it is one of these. */
void terminals_input(struct app *app, const struct input *in);
void terminals_focus(struct app *app, bool focused);

bool terminals_has_shell(const struct app *app);
const char *terminals_title(const struct app *app); /* The one that the agent set, or "". */

/* False unless the action is scroll, shell or send-prefix. */
bool terminals_act(struct app *app, enum action action);
