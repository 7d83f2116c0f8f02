/* Which checkpoints expire. These need the store's lock. */
#pragma once

#include "session/worker/store/store.h"

struct retention {
	int64_t keep_ms;
	uint64_t max_size;
};

/* Removes what has expired and prunes the store. Adds to *removed how many checkpoints went. */
int retention_apply(struct store *s, const struct retention *r, size_t *removed, struct err *e);

/* The same, if it was last done a day ago or the store has since grown past the limit. */
int retention_apply_if_due(struct store *s, const struct retention *r, struct err *e);
