/*
 * Takes back what a plain session did to a repository outside its workspace, as a linked worktree
 * or a subdirectory has one. That repository has a change log of its own, and no checkpoints.
 */
#pragma once

#include "session/worker/past/past.h"
#include "session/worker/restore/plan.h"
#include "session/worker/worker.h"

/* Starts as zero. */
struct outer_takeback {
	bool open;
	struct file_index index; /* Empty. It only lends the plan its directory. */
	struct tree_view view;
	struct log_writer writer;
	struct changelog log;
	struct past past;
	struct plan plan; /* Empty if there is nothing to do. */
};

void outer_takeback_free(struct outer_takeback *t);
#define AUTO_OUTER_TAKEBACK __attribute__((cleanup(outer_takeback_free)))

/* `options` is {paths, keep_git}, either of which leaves the repository alone. */
int outer_takeback_plan(struct outer_takeback *t, struct worker *w, const json_t *target,
			const json_t *options, const char *temporary, struct err *e);

/* Adds the repository to the report's files, with how its branches move and what stays. */
void outer_takeback_report(struct outer_takeback *t, const struct worker *w, json_t *report);
