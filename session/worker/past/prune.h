/* Removes the saved files that no checkpoint needs any more. `dir` is the change log's directory.
 */
#pragma once

#include "session/worker/store/history.h"

/* Returns the bytes that were freed. */
uint64_t prune_log(int dir, const struct history *h);

/*
 * While the copies of large files that only automatic checkpoints need are over `max_size`, expires
 * the oldest of those checkpoints. Needs the store's lock. Cheap if the last one added no such
 * copy.
 */
int prune_to_size(int dir, struct history *h, uint64_t max_size, struct err *e);
