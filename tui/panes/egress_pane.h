/* The egress pane: every host that the sandbox has tried, and what came of it. */
#pragma once

#include "tui/core/state.h"

extern const struct panel egress_panel;

void egress_pane_open(struct app *app);
void egress_pane_close(struct app *app);
void egress_pane_changed(struct app *app);

/* The focus has moved, so the pane follows the newest rows again. */
void egress_pane_release(struct app *app);
