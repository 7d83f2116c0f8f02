/* Runs the actions of keymaps/action.h. */
#pragma once

#include "tui/core/state.h"

/* Runs any action, in the pane that it belongs to. argument may be NULL. */
void actions_run(struct app *app, enum action action, const char *argument);

/* The same for a key pressed in the active panel, which is silent if it means nothing there. */
void actions_press(struct app *app, enum action action);
