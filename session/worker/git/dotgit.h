/*
 * Reads a git directory, the user's or the agent's, from the disk or from a tree of the store. It
 * follows no link, and looks at no config.
 */
#pragma once

#include "base/dict.h"
#include "session/worker/index/tree_view.h"

#define DOTGIT_HEADS "refs/heads/"
#define DOTGIT_SYMBOLIC "ref: "
#define DOTGIT_TABLES "reftable/tables.list"

/* Paths start at the common directory. Set `fd`, or else `view` and `tree`. */
struct dotgit {
	int fd; /* Owned, or -1. */
	const struct tree_view *view;
	struct entry tree;
	const char *own;  /* Where HEAD and the index are: "", or "worktrees/NAME/". */
	struct dict read; /* By path: a struct buf, or NULL for a missing file. */
};

void dotgit_free(struct dotgit *g);
#define AUTO_DOTGIT __attribute__((cleanup(dotgit_free)))

/* `path` may be "". */
bool dotgit_has(const struct dotgit *g, const char *dir, const char *path);

/*
 * Sets *out to a file's contents, which are lent, or to NULL if there is none. Each file is read
 * once, so that an edit can be checked against just what it was planned from.
 */
int dotgit_read(struct dotgit *g, const char *dir, const char *path, const struct buf **out,
		struct err *e);

/* Has a file of a directory on the disk read as these bytes, or with NULL as missing. */
void dotgit_assume(struct dotgit *g, const char *path, const struct buf *bytes);

/* Adds the names in a directory, if it is there. */
void dotgit_list(const struct dotgit *g, const char *path, struct strv *out);

/* Writes a file of any size to `fd`. */
int dotgit_copy(const struct dotgit *g, const char *path, int fd, struct err *e);

struct reftable;

/* Reads the stack below `dir`, which is "" or ends in a slash. Returns 1, or 0 for none. */
int dotgit_stack(struct dotgit *g, const char *dir, struct reftable *out, struct err *e);

/* A ref in `dir`: an id, or "ref: " and a name. To be freed. */
char *dotgit_ref(struct dotgit *g, const char *dir, const char *name, struct err *e);

/*
 * Visits the refs, but of loose ones only those at or below the paths in `loose`. If a name comes
 * twice, the first counts. After a failure it has visited all that it could read.
 */
typedef void dotgit_fn(void *arg, const char *name, const char *value);
int dotgit_each(struct dotgit *g, const char *const loose[], dotgit_fn *visit, void *arg,
		struct err *e);

/* Maps HEAD as above, and the full name of each branch and of the stash to its id. */
json_t *dotgit_refs(struct dotgit *g, struct err *e);

/* Of such a map: the ref that HEAD names, or else "HEAD"; and a ref's id, which is zero for none.
 */
const char *dotgit_current(const json_t *refs);
git_oid dotgit_id(const json_t *refs, const char *name);

/* What git is in the middle of, such as "a rebase"; or NULL. */
const char *dotgit_busy(const struct dotgit *g);
