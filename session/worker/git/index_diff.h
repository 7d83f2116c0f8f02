/* What a commit of git's index would change, whoever put it there. */
#pragma once

#include "session/worker/git/leaks.h"
#include "session/worker/git/shown.h"
#include "session/worker/odb/odb_trees.h"

struct index_diff {
	struct odb *odb;
	const struct leaks *leaks;
	struct shown *out;
	struct err refusal; /* Why it must not be committed, if this has a text. */
	size_t entries;
};

int index_diff_run(struct index_diff *d, const git_oid *head_tree, const git_oid *index_tree,
		   struct err *e);
