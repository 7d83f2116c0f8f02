/* Applying staged work from the window, where one line is too little to ask or to answer with. */
#pragma once

#include "tui/dialogs/dialog.h"

/*
 * Shows a preview that was refused, or that moves refs or has notes or hooks, and takes the answer.
 * `args` are for the apply itself, and are lent. False, with nothing done, for any other preview.
 */
bool apply_show_preview(struct app *app, json_t *args, json_t *preview);

/* For the report of an apply or of its undo. */
void apply_show_outcome(struct app *app, json_t *report);

void apply_make_branch(struct app *app, const char *name);

/* In rollback_dialog.c: a report's files and notes. */
void rollback_write_report(const json_t *report, struct page *page);
