/* Frames. Nothing is drawn, and no timer runs, unless something has changed. */
#pragma once

#include "tui/core/state.h"

/* Draws everything, or only the terminals. Returns true if something lies over a terminal. */
typedef bool draw_fn(struct app *app, bool everything);

void draw_open(struct app *app, draw_fn *window);
void draw_close(struct app *app);

/* Draws everything before the loop next waits. */
void draw_soon(struct app *app);

/* The same for news that may come in floods: at most sixty times a second. */
void draw_paced(struct app *app);

/* Draws just the agent and the shell. */
void draw_terminals(struct app *app);

/* Brings app->layout up to date with the window and the user's choices. */
void draw_plan(struct app *app);
