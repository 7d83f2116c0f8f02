/* What a rollback, an undo or an apply does to each file, for the window and the command line. */
#pragma once

#include "base/js.h"

/* Its texts are lent. */
struct outcome_row {
	const char *action, *path, *note;
	bool warns;
};

/* Gives each of a report's files once: those in use, conflicts, merges, what is kept, the rest. */
void outcome_rows(const json_t *report, void (*each)(void *arg, struct outcome_row row), void *arg);

/* Whether the user should see the report before it is acted on, and after. */
bool outcome_surprises(const json_t *report);

/* "2 of yours kept, 1 merged, 1 in conflict", or "". To be freed. */
char *outcome_tally(const json_t *report);
