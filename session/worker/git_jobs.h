/* What the worker knows of the workspace's repository. */
#pragma once

#include "session/worker/git/commit_base.h"
#include "session/worker/git/upstream_files.h"
#include "session/worker/worker.h"

enum { GIT_LABEL_SIZE = 64 };

struct worker_git {
	struct repo repository;
	struct upstream_files upstream;
	struct commit_base base;
	bool told; /* The topic has been emitted. */

	/* The merge base of the present HEAD, once that has a name. */
	git_oid merge_base;
	const char *merge_name;
};

void git_jobs_open(struct worker *w);
void git_jobs_close(struct worker *w);

/* Emits the topic `git` if HEAD has changed. Without `surely`, it looks only after an event. */
void git_jobs_refresh(struct worker *w, bool surely);

/* HEAD or the merge base, to compare with the file index: see commit_base.h. */
int git_jobs_base(struct worker *w, bool merge_base, struct entry *out, char label[GIT_LABEL_SIZE],
		  struct err *e);
