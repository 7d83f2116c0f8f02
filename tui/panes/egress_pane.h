/* The egress pane: every host that the sandbox has tried, and what came of it. */
#pragma once

#include "tui/app/state.h"

extern const struct panel traffic_panel;

void traffic_open(struct app *app);
void traffic_close(struct app *app);
void traffic_changed(struct app *app);

/* The focus has moved, so the pane follows the newest rows again. */
void traffic_release(struct app *app);

/* Appends a verdict's sign, and returns its tone. */
enum tone traffic_add_verdict(struct line *out, const json_t *row);
