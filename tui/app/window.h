/* The whole window: the header, the panes or what covers them, and the bar. */
#pragma once

#include "tui/core/state.h"

/* A draw_fn. */
bool window_draw(struct app *app, bool everything);

/* header.c: the session, and the isolation that was measured. It claims nothing else. */
void header_draw(struct app *app, int cols);

/*
 * bar.c: a question, the request that waits, a message, or the keys to press. Returns true if it
 * has covered a part of the panes or taken the cursor.
 */
bool bar_draw(struct app *app);
