/*
 * The dialogs, each in the file of its name. An argument comes from the command prompt, or is NULL.
 */
#pragma once

#include "tui/dialogs/dialog.h"

extern const struct dialog_kind activity_dialog, grants_dialog, help_dialog, masks_dialog,
	matrix_dialog, messages_dialog, reads_dialog, timeline_dialog;

void base_pick(struct app *app, const char *argument);

void grants_allow(struct app *app, const char *rule);
void grants_deny(struct app *app, const char *rule);

void rollback_checkpoint(struct app *app, const char *label);
void rollback_pick(struct app *app, const char *number);
void rollback_pick_at(struct app *app, int64_t id);
void rollback_undo(struct app *app);
void rollback_show_report(struct app *app, json_t *report, const char *heading);

/* Adds the checkpoints, newest first, with the store's size in the border. */
void rollback_list(struct app *app, struct dialog *s);
