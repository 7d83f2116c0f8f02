/* The mirror, saved in the store, so that the next session reads only the files that changed. */
#pragma once

#include "session/worker/index/file_index.h"

/* Fills a mirror that was just opened. A cache that is missing or damaged only costs time. */
void cache_load(struct mirror *m, const struct store *s);

/* Saves it, if all of it is stored and that spares more than it costs. Needs the store's lock. */
void cache_save(struct mirror *m, struct store *s);
