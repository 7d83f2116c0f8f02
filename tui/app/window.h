/* The whole window: the header, the panes or what covers them, and the bar. */
#pragma once

#include "tui/core/state.h"

/* A draw_fn. */
bool window_draw(struct app *app, bool everything);
