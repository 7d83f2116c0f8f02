/*
 * The files of the real workspace that git on the host runs, or takes its settings from. The guard
 * judged each write by the agent's copy. This goes by the real tree, which may have changed since.
 */
#pragma once

#include "base/dict.h"
#include "session/worker/index/tree_view.h"

/* Set the first four, and zero the rest. */
struct armed {
	const struct tree_view *view;
	const char *workspace, *top; /* Absolute. `top` is the repository's. */
	const struct strv *settings; /* The user's, for that repository, as "KEY\nVALUE". */

	const struct entry *tree;
	struct dict places; /* By folded path. */
	size_t work, depth;
};

/* Looks at every repository that has a path in which the two trees differ, as it is `after`. */
int armed_find(struct armed *a, const struct entry *before, const struct entry *after,
	       struct err *e);

bool armed_has(const struct armed *a, const char *path);
void armed_free(struct armed *a);
