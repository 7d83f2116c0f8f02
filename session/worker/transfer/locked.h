/*
 * Replaces files of the user's git directory under git's own locks, so that it can be taken back
 * without room, also by another process. All that is needed for that waits in a folder there, which
 * is named `temporary`. A lock holds that name, so no lock of git's is ever taken for one of these.
 */
#pragma once

#include "session/worker/git/dotgit.h"

/* Set `git`, and zero the rest. The files change in the order in which they were set. */
struct locked {
	struct dotgit *git;
	struct dict files; /* By path: the new struct buf, or NULL to remove the file. */
};

/* Plans for a file to be replaced, if it is still as dotgit_read gave it. NULL removes it. */
int locked_set(struct locked *l, const char *dir, const char *path, const struct buf *bytes,
	       struct err *e);
void locked_free(struct locked *l);

/* What locked_revert and locked_release need, to be stored before locked_prepare. */
json_t *locked_describe(const struct locked *l);

/* Makes the folder, and returns its descriptor. */
int locked_begin(const struct locked *l, const char *temporary, struct err *e);
int locked_prepare(const struct locked *l, const char *temporary, struct err *e);
int locked_commit(const struct locked *l, const char *temporary, struct err *e);

/* Both may be run after a failure at any point, and again. `git` is the common directory. */
int locked_revert(int git, const json_t *described, const char *temporary, struct err *e);
int locked_release(int git, const json_t *described, const char *temporary, struct err *e);

/* Gives a file the owner and the permissions that `dir` has, less `without`. Returns -1 and errno.
 */
int locked_adopt(int dir, const char *name, mode_t without);
