/* What the user does to the changes under review: revert, apply, discard, edit, choose the base. */
#pragma once

#include "tui/core/state.h"

/* False unless the action is one of those, for the selected file or hunk. */
bool review_act(struct app *app, enum action action, const char *argument);

void review_apply_all(struct app *app, const char *branch); /* Or with NULL to the real tree. */
void review_discard_all(struct app *app);
