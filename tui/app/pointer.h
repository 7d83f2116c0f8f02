/*
 * The mouse: it focuses, resizes, zooms and hides panes, and otherwise belongs to the one under it.
 */
#pragma once

#include "tui/core/state.h"

void pointer_open(struct app *app);
void pointer_close(struct app *app);
void pointer_input(struct app *app, const struct input *in);
