/* For apply.c: the directory that the steps are working in, and the log of what they do there. */
#pragma once

#include "session/worker/restore/plan.h"

struct site {
	const struct plan *plan;
	char *path;
	int dir;
	struct stat status;
	bool loosened; /* It was made writable for the work. */
};

/* Enters the directory that holds `path`, and sets *name to the last part of that. */
int site_enter(struct site *s, const char *path, const char **name, struct err *e);
void site_leave(struct site *s);
#define AUTO_SITE __attribute__((cleanup(site_leave)))

/*
 * Each change is logged like the agent's, so that a later rollback can tell it from the user's. It
 * needs only its kind and paths. site_end returns `result`, and keeps errno.
 */
int site_begin(const struct plan *p, struct file_change *change, struct err *e);
int site_end(const struct plan *p, const struct file_change *change, int result);

int site_set_mode(const struct plan *p, const char *path, mode_t mode, struct err *e);
