/* The comments that are waiting to be sent: their list, and what is done to one wherever it shows.
 */
#pragma once

#include "tui/core/state.h"

/* False unless the action lists, sends, edits or removes. `comment` may be NULL. */
bool comments_dialog_act(struct app *app, enum action action, const json_t *comment);

/* What there is to say of a comment besides its place and text. May be empty. */
const char *comments_dialog_remark(const json_t *comment);

/* Such as "2 comments and 1 revert", to be freed; NULL if nothing is waiting. */
char *comments_dialog_count(const struct app *app);
