/*
 * Recognises the files that a checkout, merge or rebase has brought from another branch. Only the
 * tips that the repository had when the session began count, so nothing of the agent's is in them.
 */
#pragma once

#include "session/worker/git/ancestry.h"
#include "session/worker/git/repo.h"

enum { UPSTREAM_SOURCES_MAX = 8 };

/* Zero is empty. */
struct upstream_files {
	struct repo *repository;
	const struct tree_view *view;
	struct entry head;
	struct upstream_tip {
		const char *name;
		git_oid commit;
		struct entry tree;
		bool rebased;      /* HEAD does not descend from it, */
		struct entry fork; /* but from this. */
	} sources[UPSTREAM_SOURCES_MAX];
	size_t count;
	struct dict listings; /* By id. */
};

/* Finds the branches that HEAD has been on or has merged. `a` is from commits_walk. */
void upstream_files_find(struct upstream_files *u, struct repo *r, const struct tree_view *v,
			 const struct ancestry *a);
void upstream_files_free(struct upstream_files *u); /* Leaves it empty. */

/*
 * The name of the branch, if a file has only gone from one such branch's version to this one's, and
 * HEAD has that too. Else NULL. Either entry may be NULL.
 */
const char *upstream_files_source(void *upstream, const char *path, const struct entry *before,
				  const struct entry *after);
