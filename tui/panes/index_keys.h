/* The keys of the changes pane that put what is on the screen into git's index, or take it out. */
#pragma once

#include "tui/core/state.h"

/* False if the action is not one of those. */
bool index_keys_act(struct app *app, enum action action);
