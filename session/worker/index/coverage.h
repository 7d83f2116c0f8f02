/* What checkpoints cover and what they leave out. */
#pragma once

#include "base/strv.h"
#include "session/worker/index/node.h"

struct rules {
	struct strv skip, cover; /* Globs, as rules_add tidied them. */
	struct strv own;         /* bellglass's own directories, if the workspace holds any. */
	uint64_t max_size;
};

void rules_add(struct strv *globs, const char *glob);
void rules_free(struct rules *r);

/* These return an out_reason, or -1 for a node that is covered. */

/* By its path and status. Also sets the node's flags for what the rules said. */
int rules_judge(const struct rules *r, struct node *node, const struct statx *st);
/* By the names that a directory holds. */
int rules_judge_contents(const struct node *dir);

bool rules_is_database(int dir); /* Whether a directory has the files that mark one. */
uint64_t rules_size_limit(const struct rules *r, const struct node *file);
