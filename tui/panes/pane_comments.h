/* Comments in the changes pane: writing one at the cursor, and showing those of the selected file.
 */
#pragma once

#include "tui/core/state.h"

/* False unless the action is about comments. */
bool pane_comments_act(struct app *app, enum action action, const char *argument);

/* Gives the diff the selected file's comments. For when either has changed. */
void pane_comments_show(struct app *app);

/* The file has new hunks, so its comments may have moved. */
void pane_comments_locate(struct app *app);
