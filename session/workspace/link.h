/* The supervisor's end of the worker process. If that dies, its jobs fail and it is started again. */
#pragma once

#include "base/channel.h"

/* A reply has "error" if the job failed. */
typedef void link_reply_fn(void *arg, struct message *reply);

struct link_hooks {
	void (*event)(void *arg, const char *name, json_t *event);
	void (*restarted)(void *arg); /* The new worker needs its first job. */
	void *arg;
};

/* Borrows config. The worker also holds `parked`, unless it is -1: see link_free. */
struct link *link_new(struct event_base *loop, json_t *config, int parked,
		      const struct link_hooks *hooks, struct err *e);

/*
 * Fails the jobs that are left, and kills the worker without waiting for it: the kernel takes many
 * milliseconds over the last close of an inotify descriptor. Accepts NULL.
 */
void link_free(struct link *l);

/* Takes args, an object or NULL. `done` is called exactly once, perhaps before this returns. */
void link_send(struct link *l, const char *op, json_t *args, link_reply_fn *done, void *arg);

/* Runs the callbacks until no job is left. */
void link_wait(struct link *l);
