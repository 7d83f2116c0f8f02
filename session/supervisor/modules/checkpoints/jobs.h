/*
 * The supervisor's end of the worker process. If that dies, its jobs fail and it is started again.
 */
#pragma once

#include "base/jsonl.h"

/* A reply has "error" if the job failed. */
typedef void jobs_reply_fn(void *arg, struct jsonl_message *reply);

struct jobs_hooks {
	void (*event)(void *arg, const char *name, json_t *event);
	void (*restarted)(void *arg); /* The new worker needs its first job. */
	void *arg;
};

/* Borrows config. */
struct jobs *jobs_new(struct event_base *loop, json_t *config, const struct jobs_hooks *hooks,
		      struct err *e);

/*
 * Fails the jobs that are left, and kills the worker without waiting for it: the kernel takes many
 * milliseconds over the last close of an inotify descriptor. Accepts NULL.
 */
void jobs_free(struct jobs *j);

/* Takes args, an object or NULL. `done` is called exactly once, perhaps before this returns. */
void jobs_send(struct jobs *j, const char *op, json_t *args, jobs_reply_fn *done, void *arg);

/* Runs the callbacks until no job is left. */
void jobs_wait(struct jobs *j);

/* The same, but no longer than timeout_ms, nor once *enough is true. */
void jobs_wait_until(struct jobs *j, const bool *enough, int timeout_ms);
