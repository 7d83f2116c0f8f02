/*
 * Copies a tree by descriptor. Where the filesystem can, the two share their blocks until written.
 */
#pragma once

#include "session/worker/index/file_index.h"

/*
 * Fills the empty workspace of `to` from the directory `from`, keeping modes and times, and for
 * root owners. Left behind: what cannot be read, pipes and sockets, other mounts, and to's `own`
 * paths.
 */
int copy_tree(int from, const struct file_index *to, struct err *e);
