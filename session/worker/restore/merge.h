/*
 * Merges a staged copy's changes with the user's own, from tree to tree in a store that has begun.
 */
#pragma once

#include "session/worker/restore/plan.h"

struct merge {
	const struct tree_view *view;
	struct entry base, staged, real; /* Three top directories. */
	struct strv paths;               /* If there are any, only these and what is below them. */
	git_oid partial;                 /* If set, the one path's staged contents. */
	bool markers;                    /* Write conflicting lines with git's markers. */

	/* What merge_run finds. */
	struct entry new_real;
	struct entry new_base; /* With what was merged, so that only the rest is staged. */
	size_t conflict_count;
	json_t *conflicts, *notes; /* Arrays of the first few. The caller makes them. */
};

int merge_run(struct merge *m, struct err *e);
void merge_free(struct merge *m);
#define AUTO_MERGE __attribute__((cleanup(merge_free)))
