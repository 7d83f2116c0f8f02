/* What a rollback does or would do, for the user. */
#pragma once

#include "session/worker/restore/plan.h"

/* {files, file_count, notes}. `uncovered` is what uncovered_changed gave, or NULL. */
json_t *report_plan(const struct plan *p, const json_t *uncovered);

void report_notes(json_t *report, const struct plan *p); /* Adds the plan's. */

/* Adds what became of the user's work. `p` is from the change log, and `conflicts` its past's. */
void report_authors(json_t *report, const struct plan *p, const struct strv *kept,
		    const struct dict *conflicts);

/* Adds the same for a repository outside the workspace, which is listed as one file. */
void report_outer(json_t *report, const char *repository, const struct plan *p,
		  const struct dict *conflicts);

/*
 * Sets `preview` to a digest of what a dry run's report says will be done, by which a client can
 * confirm just that. After report_contents, it also covers the bytes that will be written.
 */
void report_contents(json_t *report, const struct plan *p);
void report_name_preview(json_t *report);
