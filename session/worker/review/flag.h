/* The few words of caution that a changed file gets in a list. */
#pragma once

#include "base/js.h"

/* By its path alone, for when there are too many files to read them all. */
bool flag_is_likely(const char *path);

/* Adds to delta_measure's counts what the two versions of a package manifest say. */
void flag_inspect(json_t *counts, const char *path, const char *before, const struct buf *after);

/* To be freed, or NULL. `counts` is NULL if the file has not been read. */
char *flag_of(const char *path, bool deleted, const json_t *counts);
