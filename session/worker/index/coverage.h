/* What checkpoints cover and what they leave out. */
#pragma once

#include "base/strv.h"
#include "session/worker/index/node.h"

struct coverage {
	struct strv skip, cover; /* Globs, as coverage_add tidied them. */
	struct strv own;         /* bellglass's own directories, if the workspace holds any. */
	uint64_t max_size;
	bool whole; /* Caches and databases are covered too, and max_size holds in .git as well. */
};

void coverage_add(struct strv *globs, const char *glob);
void coverage_free(struct coverage *r);

/* These return an out_reason, or -1 for a node that is covered. */

/* By its path and status. Also sets the node's flags for what the rules said. */
int coverage_judge(const struct coverage *r, struct node *node, const struct statx *st);
/* By the names that a directory holds. */
int coverage_judge_contents(const struct node *dir);

bool coverage_is_database(int dir); /* Whether a directory has the files that mark one. */
uint64_t coverage_size_limit(const struct coverage *r, const struct node *file);
