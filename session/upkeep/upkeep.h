/* Work on checkpoint stores outside any session. These run a worker for each, and wait for it. */
#pragma once

#include "base/js.h"

/* Drops an ended session's checkpoints. Call it while the session's directory is still there. */
int upkeep_forget(const char *name, struct err *e);

/* Empties the directory of a start that was killed, whose name and lock the caller has taken. */
int upkeep_reclaim(const char *name, struct err *e);

/* Removes all such directories, and the shared files that no session has any more. */
void upkeep_sweep(void);

/* Applies retention to every store. An array of {store, removed, freed, size} or {store, error}. */
json_t *upkeep_collect(int64_t keep_ms, int64_t max_size, struct err *e);
