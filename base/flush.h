/*
 * What a loss of power leaves of files. A filesystem may store a new name before the file's
 * contents, which are then empty. To write a file out puts the contents first, and is cheap. To
 * flush it also waits until both would outlast the loss.
 */
#pragma once

#include "base/dict.h"
#include "base/err.h"

/* Sets the writing going, so that a later wait is short. */
void flush_start(int fd);
int flush_write_out(int fd); /* Fails with -1 and errno. */

/* Adds a path to a set, together with its directory. */
void flush_add(struct dict *paths, const char *path);

/*
 * Flushes the plain files and directories among the paths beneath dir, where they can be opened.
 * For many it flushes their whole filesystem, which is quicker.
 */
int flush_paths(int dir, const struct dict *paths, struct err *e);

/* The same for a directory and all that is in it. */
int flush_tree(const char *path, struct err *e);
