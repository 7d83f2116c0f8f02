/* The part of the worker's set-up that says where the workspace's repository is. It may read that.
 */
#pragma once

#include "base/ipc/message.h"

struct git_place {
	char *common;           /* The git directory, if that is not .git in the workspace. */
	char *worktree;         /* A linked worktree's own directory, below that. */
	char *prefix;           /* The workspace's path in the working tree. */
	struct strv alternates; /* Further directories of objects. */
	char *excludes;         /* The text of the user's own ignore file. */
	const char *start;      /* What WORKER_GIT_START gave, or empty. */
	bool record;            /* No sandbox has run yet, so that is still to come. */
};
LAYOUT(git_place, FIELD(common), FIELD(worktree), FIELD(prefix), FIELD(alternates), FIELD(excludes),
       FIELD(start), FIELD(record))
