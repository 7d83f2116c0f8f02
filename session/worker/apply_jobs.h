/* Applying a staged session's work, and taking that back. */
#pragma once

#include "session/worker/worker.h"

job_fn job_apply;
job_fn job_take_back; /* Undoes the last apply or rollback, whichever is later. */

/* The session's record of the last apply that has not been undone, or NULL. */
const json_t *apply_undoable(const struct worker *w);

/* Whether the agent has commits that are not applied. The file index must be up to date. */
bool apply_has_commits(struct worker *w);
