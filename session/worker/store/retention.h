/* Which checkpoints expire. These need the store's lock. */
#pragma once

#include "session/worker/store/store.h"

/* Removes what has expired and prunes the store. Adds to *removed how many checkpoints went. */
int retention_apply(struct store *s, int64_t keep_ms, uint64_t max_size, size_t *removed,
		    struct err *e);

/* The same, if it was last done a day ago or the store has since grown past the limit. */
int retention_apply_if_due(struct store *s, int64_t keep_ms, uint64_t max_size, struct err *e);
