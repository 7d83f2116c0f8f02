/*
 * A guest's disks, as sparse files. The host writes ext4 with mke2fs, and never mounts or reads it.
 */
#pragma once

#include <sys/types.h>

#include "backends/plan/launch.h"

/* Paths in the cache, to be freed: the plan's root filesystem, and an empty one of that size. */
char *disk_root(const struct launch *plan, struct err *e);
char *disk_blank(const struct launch *plan, int64_t size, struct err *e);

/*
 * Copies a regular file, keeping its holes, and returns the copy open. What had the new name is
 * unlinked, not overwritten, and a link at either name is not followed.
 */
int disk_copy(int from_dir, const char *from, int to_dir, const char *to, struct err *e);

/* The same in two steps. The first gives the copy its name and size, and leaves the original in
 * `in`. */
int disk_begin(int from_dir, const char *from, int to_dir, const char *to, int *in, struct err *e);
int disk_fill(int in, int out, const char *from, struct err *e);
