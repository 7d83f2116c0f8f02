/*
 * Copies a tree by descriptor. Where the filesystem can, the two share their blocks until written.
 */
#pragma once

#include "session/worker/index/file_index.h"

/*
 * Fills the empty directory `to`, keeping modes and times, and for root owners. Left behind: what
 * cannot be read, pipes and sockets, other mounts, and from's `own` paths.
 */
int copy_tree(const struct file_index *from, int to, struct err *e);

/* The same for some paths of a tree that has been scanned, and the directories above them. */
int copy_paths(const struct file_index *from, const struct strv *paths, int to, struct err *e);
