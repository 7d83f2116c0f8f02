/*
 * An operation is a chain of steps, each of which ends by naming the next, or with operation_end.
 * They run one operation at a time, so nothing comes between the job that takes the store's lock
 * and the one for which the sandbox is frozen.
 */
#pragma once

#include <sys/queue.h>

#include "session/supervisor/core/session.h"
#include "session/worker/messages.h"

struct operation;
typedef void operation_step(struct operation *op);

struct operation {
	STAILQ_ENTRY(operation) queued;
	struct session *session;
	struct call *call;   /* NULL if nobody waits: an error is then a notice. */
	struct call *prompt; /* One that is answered as soon as the sandbox is frozen. */
	struct job job;      /* As arguments_free takes it. */
	bool memory;         /* The processes are saved too. */
	struct saved *saved; /* Those, or the ones to go back to, while they are unsealed. */

	operation_step *next;
	operation_step *last; /* For a chain that its starter may end in more than one way. */
	bool asking, locked;  /* The worker has a job of its; or holds the store's lock for it. */
	json_t *reply;        /* To the last job. */
	int patch;
	struct err error; /* It has failed if this has a text. */
};

/* Queue it, or else free it. */
struct operation *operation_new(struct session *s, struct call *call, enum job_kind kind);
void operation_free(struct operation *op);

/* `first` runs when its turn has come, which may be at once. With `urgent`, that is next. */
void operation_queue(struct operation *op, operation_step *first, bool urgent);

static inline bool operation_failed(const struct operation *op)
{
	return op->error.text[0];
}

/* Has the worker do op->job, or only the kind of job that is named. */
void operation_run(struct operation *op, operation_step *next);
void operation_ask(struct operation *op, enum job_kind kind, operation_step *next);

/* For `done` of a call to the sandbox: takes the error, if any, and goes on to op->next. */
void operation_continue(void *arg, const struct err *why);

/*
 * Freezes the sandbox, if there is one, until the operation ends or its time is up, whichever comes
 * first. For a freeze that was made in another way, operation_frozen is the `done`.
 */
void operation_freeze(struct operation *op, operation_step *next);
void operation_frozen(void *arg, const struct err *why);
void operation_overdue(int fd, short what, void *session); /* For the timer. */

/* Unlocks, thaws, answers the call, frees the operation and starts the next. */
void operation_end(struct operation *op);
