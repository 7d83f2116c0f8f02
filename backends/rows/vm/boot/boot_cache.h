/*
 * Boot files, disk images and snapshots, each named by a hash of all that went into it. An item is
 * never changed once it has its name, and the least recently used of each kind are dropped.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"

/* Add to a key. A file stands for its path, size and time of writing. */
PRINTF(2, 3) void boot_cache_key(struct buf *key, const char *fmt, ...);
void boot_cache_key_file(struct buf *key, const char *path, const struct stat *st);
void boot_cache_key_path(struct buf *key, const char *path);

/* Makes a file or a directory at path. */
typedef int boot_cache_maker(void *arg, const char *path, struct err *e);

/* The item's path, to be freed. Of several sessions that miss it, one makes it. */
char *boot_cache_get(const char *kind, const struct buf *key, boot_cache_maker *make, void *arg,
		     struct err *e);
