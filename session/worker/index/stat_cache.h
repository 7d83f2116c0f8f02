/* The file index, saved in the store, so that the next session reads only the files that changed.
 */
#pragma once

#include "session/worker/index/file_index.h"

/* Fills a file index that was just opened. A cache that is missing or damaged only costs time. */
void stat_cache_load(struct file_index *m, const struct store *s);

/* Saves it, if all of it is stored and that spares more than it costs. Needs the store's lock. */
void stat_cache_save(struct file_index *m, struct store *s);
