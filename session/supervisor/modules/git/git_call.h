/*
 * One call that needs git on the host. It takes its turn among the checkpoints' operations, and its
 * steps go back and forth between bellglass-git and the worker. A step that fails ends it.
 */
#pragma once

#include "session/supervisor/modules/checkpoints/operation.h"

struct git_call;
typedef void git_step(struct git_call *c);

struct git_call {
	struct operation op; /* First, so that it is freed as one. */
	json_t *args;
	json_t *host; /* What git said last. */
	git_step *next;

	struct child_watch *child;
	struct event *loan;
	int output; /* The child's. */
	int lease;  /* From the client, or -1. */
};

/* `first` runs once the worker has said that git may run here at all. */
void git_call_begin(struct session *s, struct call *call, json_t *args, git_step *first);

/* Runs a step of hostgit.h. Takes `extra`, which is added to its request and may be NULL. */
void git_call_host(struct git_call *c, const char *step, json_t *extra, git_step *next);

/* Has the worker do a step of index_jobs.c with c->host. Its answer is c->op.reply. */
void git_call_worker(struct git_call *c, const char *step, git_step *next);

/* Until the call ends, however long that is: a hook must not meet a file that nobody has seen. */
void git_call_freeze(struct git_call *c, git_step *next);

/* Answers with the request for hostgit_open, and ends when the client closes its descriptor. */
void git_call_lend(struct git_call *c);

void git_call_end(struct git_call *c);
PRINTF(2, 3) void git_call_refuse(struct git_call *c, const char *fmt, ...);

/* Ends the one that waits for the event loop, and any that follow. */
void git_call_stop_all(struct session *s);

json_t *git_call_request(const struct session *s); /* For hostgit_open. */
