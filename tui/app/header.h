/* The top row: the session, and the isolation that was measured. It claims nothing else. */
#pragma once

#include "tui/core/state.h"

void header_draw(struct app *app, int cols);
