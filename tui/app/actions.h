/* Runs the actions of keymaps/action.h. */
#pragma once

#include "tui/core/state.h"

/* Runs any action, in the pane that it belongs to. argument may be NULL. */
void actions_run(struct app *app, enum action action, const char *argument);

/* The same in the active panel. False, and silent, if it means nothing there. */
bool actions_offer(struct app *app, enum action action, const char *argument);
