/* The supervisor's side of checkpoints, for the files of this folder. */
#pragma once

#include "base/ipc/helper.h"
#include "session/supervisor/modules/checkpoints/activity.h"
#include "session/supervisor/modules/checkpoints/operation.h"
#include "session/supervisor/modules/checkpoints/recording.h"

struct checkpoints {
	json_t *saved;           /* See session/records/store_record.h. */
	struct staging *staging; /* NULL unless the session is staged. */
	struct worker_setup setup;
	struct helper *worker;
	struct err gone; /* Why there will be no other worker, if this has a text. */
	int restarts;    /* Since one last answered. */

	STAILQ_HEAD(, operation) operations; /* The first is running. */
	struct event *freeze_timer;
	bool frozen;
	struct user_git *user_git;  /* As `search`. */
	struct open_search *search; /* The one that the first operation waits for, or NULL. */

	struct idleness idleness;
	struct recording recording;
	struct event *resample;
	bool opening;     /* The worker's first job is not done. */
	bool staging_now; /* It makes the staged tree, and its death ends the start. */
	bool slow;        /* It has said that it will take a while. */
	bool unheeded;    /* The agent was started without waiting for it. */
	bool writing;     /* A job is changing the workspace. */
	bool rolled_back;
	operation_step *restored; /* Another module's, for each job that has changed files. */
	void (*prompted)(struct session *s); /* Likewise, for each prompt. */

	json_t *changes, *list; /* The topics. */
	json_t *lineage;        /* The checkpoints whose memory is of this sandbox. */
	json_t *summary;
	char *error; /* Why the last checkpoint failed, or NULL. */
};

extern const struct op checkpoints_ops[];

/* Starts the worker, and keeps one running. checkpoints_stop_worker fails what is left to do. */
int checkpoints_start_worker(struct session *s, bool running, struct err *e);
void checkpoints_stop_worker(struct session *s);

/* Takes a checkpoint because files have rested after edits. */
void checkpoints_went_quiet(struct session *s);

json_t *checkpoints_list(struct session *s); /* The topic. */

/* Looks at whether the sandbox is idle: now, and once more when things have settled. */
void checkpoints_sample(struct session *s);
