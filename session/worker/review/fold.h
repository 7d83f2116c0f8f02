/*
 * Which changed files are not worth a line of their own. A rule counts only if it held when the
 * session began and still holds, so that the agent cannot hide a change by writing one. An earlier
 * agent may have written one too, so it must also have been committed by then, if anything had.
 */
#pragma once

#include "session/worker/review/git_rules.h"

enum fold { FOLD_NONE, FOLD_IGNORED, FOLD_GENERATED, FOLD_UPSTREAM, FOLDS };
const char *fold_word(enum fold fold); /* NULL for FOLD_NONE. */

struct folding {
	struct entry first; /* The tree that the session began with. */
	struct git_rules start, now;
	struct entry commit;        /* The tree that HEAD had then. */
	struct git_rules committed; /* Its `top` is NULL unless fold_require_commit was called. */

	/* Names the branch whose version a file has merely gone to, or gives NULL. May be NULL. */
	const char *(*upstream)(void *arg, const char *path, const struct entry *before,
				const struct entry *after);
	void *arg;
};

/* Borrows all but `first`. `indexes` and `excludes` are as in struct git_rules. */
void fold_open(struct folding *f, const struct tree_view *v, struct entry first,
	       const struct entry *now, struct dict *indexes, const char *excludes);

/* Lets only those rules count that a commit's tree has too, or the user's own ignore file. */
void fold_require_commit(struct folding *f, struct odb *odb, struct entry tree);

void fold_close(struct folding *f);
#define AUTO_FOLDING __attribute__((cleanup(fold_close)))

/* Whether git ignores it, and has not tracked it at either time. */
bool fold_is_ignored(struct folding *f, const char *path);
bool fold_is_generated(struct folding *f, const char *path);
