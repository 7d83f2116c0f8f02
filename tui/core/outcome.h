/* What a rollback, an undo or an apply does to each file, for the window and the command line. */
#pragma once

#include "base/js.h"

/*
 * A report's files as an array of {action, path, note, warns}, with what needs a look first: files
 * in use, conflicts, merges, and what is kept. `plain` marks a row that says nothing but its
 * action.
 */
json_t *outcome_rows(const json_t *report);

/* Whether the user should see the report before it is acted on, and after. */
bool outcome_surprises(const json_t *report);

/* "2 of yours kept, 1 merged, 1 in conflict", or "". To be freed. */
char *outcome_tally(const json_t *report);
