/*
 * Merges a staged copy's changes with the user's own, from tree to tree in a store that has begun.
 */
#pragma once

#include "session/worker/restore/plan.h"

#define MERGE_LEFT_OUT "is not applied: checkpoints leave it out"

struct merge {
	const struct tree_view *view;
	struct entry base, staged, real; /* Three top directories. */
	struct strv paths;               /* If there are any, only these and what is below them. */
	git_oid partial;                 /* If set, the one path's staged contents. */
	bool markers;                    /* Write conflicting lines with git's markers. */

	/* What merge_run finds. */
	struct entry new_real;
	struct entry new_base; /* With what was merged, so that only the rest is staged. */
	struct dict conflicts; /* By path: why. Its number is 1 if the file has markers. */
	struct strv notes;     /* The first few. */
};

int merge_run(struct merge *m, struct err *e);

/* Gives new_base the staged .git, once its commits count as applied. */
int merge_take_git(struct merge *m, struct err *e);

/* Whether some filesystem takes the last part of a path for .git. */
bool merge_names_git(const char *path);

/* Whether there is a conflict that no markers stand for. */
bool merge_is_blocked(const struct merge *m);

void merge_free(struct merge *m);
#define AUTO_MERGE __attribute__((cleanup(merge_free)))
