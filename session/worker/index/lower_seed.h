/* Spares the file index of an overlay from reading what is still in the lower layer. */
#pragma once

#include "session/overlay/lower_manifest.h"
#include "session/worker/index/file_index.h"

/* For an index that has just been opened. `lower` has the manifest. On failure it does nothing. */
void lower_seed(struct file_index *m, const char *lower);
void lower_seed_from(struct file_index *m, const struct manifest *manifest);

/*
 * Whether nothing in an open directory has changed since it was seeded. It says so once at most,
 * and the directory's watch must be in place by then.
 */
bool lower_seed_intact(struct node *dir, int fd);

/* The status of a file or link in such a directory. */
struct statx lower_seed_status(const struct file_index *m, const struct node *node);
