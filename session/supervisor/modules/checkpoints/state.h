/* The supervisor's side of checkpoints, for the files of this folder. */
#pragma once

#include "session/supervisor/modules/checkpoints/activity.h"
#include "session/supervisor/modules/checkpoints/jobs.h"
#include "session/supervisor/modules/checkpoints/recording.h"

#define WORKSPACE_FILE "workspace.json"

struct workspace {
	json_t *saved;  /* WORKSPACE_FILE: {version, store, key, staged, idle}. */
	json_t *config; /* The worker's. */
	struct jobs *jobs;
	struct idleness idleness;
	struct recording recording;
	struct event *resample;
	bool opening;  /* The worker's first job is not done. */
	bool slow;     /* It has said that it will take a while. */
	bool unheeded; /* The agent was started without waiting for it. */
	int writing;   /* How many jobs are changing the workspace. */
	bool rolled_back;

	json_t *changes, *checkpoints; /* The topics. */
	char *error;                   /* Why the last checkpoint failed, or NULL. */
};

extern const struct op workspace_ops[];

/*
 * Takes a checkpoint because files have rested after edits.
 */
void workspace_went_quiet(struct session *s);

json_t *workspace_checkpoints(struct session *s); /* The topic. */

/* Gives a worker that replaces a dead one its first job. */
void workspace_reopen_worker(void *session);

/* Looks at whether the sandbox is idle: now, and once more when things have settled. */
void workspace_sample(struct session *s);

/* WORKSPACE_FILE of the session directory dir. */
json_t *workspace_load(int dir, struct err *e);

/* The path of the store that such a file names, to be freed. */
char *workspace_store_path(const json_t *saved, struct err *e);
