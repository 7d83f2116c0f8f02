/* Which panel has the keys, and the actions that arrange the panes. */
#pragma once

#include "tui/core/state.h"

const struct panel *panes_at(enum pane pane);

/* The open dialog, or else the focused pane. */
const struct panel *panes_active(const struct app *app);

/* Shows a pane, closing any dialog, and gives it the keys. */
void panes_focus(struct app *app, enum pane pane);

/* Hands the keys back to the agent. */
void panes_return(struct app *app);

void panes_hide(struct app *app, enum pane pane);

/* False unless the action is about the layout. */
bool panes_act(struct app *app, enum action action);
