/*
 * A sandbox's memory, away from its sandbox. An engine writes and reads plain files, which here lie
 * in memory that has no name and goes with its last descriptor. Only an archive of them, sealed,
 * reaches a disk. A guest's own disks are as plain as they are while it runs.
 */
#pragma once

#include "backends/sandbox/sandbox.h"

enum { SAVED_KEY_SIZE = 32 };

struct saved {
	int memory, disks; /* Directories. */
	char *disks_path;
	json_t *state; /* From sandbox_describe, for a plan that starts from this. Borrowed. */
	/* For a row that cannot save live connections: has the gate reset them. May be NULL. */
	void (*hang_up)(void *arg);
	void *arg;
	pid_t archiver;
	int report;
};

/* With empty directories. */
struct saved *saved_new(const struct launch *plan, struct err *e);
void saved_free(struct saved *saved); /* Accepts NULL. */

/* Each sets a child going, from the directories to the file or back. A sealed file is durable. */
int saved_seal(struct saved *saved, int file, const uint8_t key[SAVED_KEY_SIZE], struct err *e);
int saved_unseal(struct saved *saved, int file, const uint8_t key[SAVED_KEY_SIZE], struct err *e);

/* What the second's child does, in this process. */
int saved_unpack(const struct saved *saved, int file, const uint8_t key[SAVED_KEY_SIZE],
		 struct err *e);

/* Waits for that child, if there is one, as a coroutine may. */
int saved_wait(struct saved *saved, struct err *e);

/* Says that an image can never be used, which e->code ESTALE stands for. Returns -1. */
PRINTF(2, 3) int saved_refuse(struct err *e, const char *fmt, ...);

/*
 * After sandbox_save: what a later process needs to go on with that memory, in which the task
 * `agent` has a terminal. A plan with `saved` gives a frozen sandbox, for task_revive.
 */
json_t *sandbox_describe(const struct sandbox *box, const struct task *agent);

/* Thaws such a sandbox. The agent is reported as if it had just been started. */
struct task *task_revive(struct sandbox *box, const struct task_spec *spec);

/* For a row, before it uses the plan's image: waits for it, and refuses one that is outdated. */
int saved_check(struct sandbox *box, struct err *e);

/* For a row's `depends`: the memory is of no use once that file has changed. */
void saved_depend(json_t *depends, const char *what, const char *path);

/* The same for a program at that path inside. Fails if it has changed since `since` already. */
int saved_depend_inside(const struct sandbox *box, json_t *depends, const char *path, int64_t since,
			struct err *e);
