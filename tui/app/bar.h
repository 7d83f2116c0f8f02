/* The bar at the bottom: a question, the request that waits, a message, or the keys to press. */
#pragma once

#include "tui/core/state.h"

/* Returns true if it has covered a part of the panes or taken the cursor. */
bool bar_draw(struct app *app);
