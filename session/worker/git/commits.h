/* How HEAD stands to the branches that the repository had when the session began. */
#pragma once

#include "session/worker/git/ancestry.h"
#include "session/worker/git/repo.h"

/* Walks from HEAD to the commits that those branches have. `a` starts as zero. */
void commits_walk(struct repo *r, struct ancestry *a);

/* The topic `git`, after that walk. */
json_t *commits_describe(const struct repo *r, const struct ancestry *a);

/* The merge base of HEAD with its upstream or the default branch. *name is borrowed from r. */
int commits_merge_base(struct repo *r, git_oid *out, const char **name, struct err *e);
