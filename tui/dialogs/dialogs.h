/*
 * The dialogs, each in the file of its name. An argument comes from the command prompt, or is NULL.
 */
#pragma once

#include "tui/dialogs/dialog.h"

void activity_show(struct app *app, const char *argument);

void base_pick(struct app *app, const char *argument);

void grants_show(struct app *app, const char *argument);
void grants_allow(struct app *app, const char *rule);
void grants_deny(struct app *app, const char *rule);

void help_show(struct app *app, const char *argument);

void matrix_show(struct app *app, const char *argument);

void masks_show(struct app *app, const char *argument);

void messages_show(struct app *app, const char *argument);

void reads_show(struct app *app, const char *argument);

void rollback_checkpoint(struct app *app, const char *label);
void rollback_pick(struct app *app, const char *number);
void rollback_pick_at(struct app *app, int64_t id);
void rollback_undo(struct app *app, const char *argument);
void rollback_show_report(struct app *app, json_t *report, const char *heading); /* A literal. */

/* Adds the checkpoints, newest first, with the store's size in the border. */
void rollback_list(const struct app *app, struct dialog *s);

void switcher_show(struct app *app, const char *name);
void switcher_next_waiting(struct app *app, const char *argument);

void timeline_show(struct app *app, const char *argument);
