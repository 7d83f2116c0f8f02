/* Whole files and directories. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buf.h"

/* Appends at most max bytes from fd to out; more is an error (EFBIG). `what` names it in errors. */
int file_slurp(int fd, const char *what, size_t max, struct buf *out, struct err *e);

/* The same for a file that the user named: links are followed and pipes are read. */
int file_read(int dir, const char *name, size_t max, struct buf *out, struct err *e);

/* Opens a path below dir that an agent could have shaped: no link is followed, nothing blocks. */
int file_open_beneath(int dir, const char *path, int flags, mode_t mode);

/* file_read through file_open_beneath, for regular files alone. */
int file_read_beneath(int dir, const char *path, size_t max, struct buf *out, struct err *e);

/* Replaces name by rename, with mode 0600. If durable, it is on the disk when this returns. */
int file_replace(int dir, const char *name, const void *bytes, size_t size, bool durable,
		 struct err *e);

/* One write to an existing file, as /proc and cgroup files want. */
int file_poke(int dir, const char *name, const char *text, struct err *e);

/* Makes path and its missing parents. */
int file_make_dirs(int dir, const char *path, mode_t mode, struct err *e);

/* Removes a tree without following links or crossing mounts. A missing name is no error. */
int file_remove_tree(int dir, const char *name, struct err *e);

/* Opens and flocks name, creating it. Returns the descriptor. `how` is as for flock. */
int file_lock(int dir, const char *name, int how, struct err *e);
