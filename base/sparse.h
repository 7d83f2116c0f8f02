/* Files with holes. A file's size costs its maker nothing, so work here follows its data. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* The first data from `at` on, or `size` if none is left. Where that cannot be told, `at`. */
off_t sparse_next(int fd, off_t at, off_t size);

/*
 * Copies what data `in` has among its first `size` bytes to the same places in `out`, which is left
 * as it is elsewhere. The caller sets its length. Fails with -1 and errno, which is ENODATA if
 * `in` ends in the middle of its data.
 */
int sparse_copy(int in, int out, off_t size);

/* Whether two files of that size read the same. One that cannot be read does not. */
bool sparse_same(int one, int other, off_t size);
bool sparse_same_range(int one, int other, off_t at, off_t size); /* From `at` up to `size`. */
