/* The directory that the steps are working in, and the log of what they do there. */
#pragma once

#include "session/worker/restore/plan.h"

struct step_dir {
	const struct plan *plan;
	char *path;
	int dir;
	struct stat status;
	bool loosened; /* It was made writable for the work. */
};

/* Enters the directory that holds `path`, and sets *name to the last part of that. */
int step_dir_enter(struct step_dir *s, const char *path, const char **name, struct err *e);
char *step_dir_temporary(const struct step_dir *s); /* The path of the plan's, there. */
void step_dir_leave(struct step_dir *s);
#define AUTO_STEP_DIR __attribute__((cleanup(step_dir_leave)))

/*
 * Each change is logged like the agent's, so that a later rollback can tell it from the user's. It
 * needs only its kind and paths. step_end returns `result`, and keeps errno.
 */
int step_begin(const struct plan *p, struct file_change *change, struct err *e);
int step_end(const struct plan *p, const struct file_change *change, int result);

/* For a change that could not be finished without its entry, after a loss of power. */
void step_flush_log(const struct plan *p);

int step_set_mode(const struct plan *p, const char *path, mode_t mode, struct err *e);
