/* What the files of the pod driver share. It does one thing at a time, and waits in driver_wait. */
#pragma once

#include <poll.h>

#include "backends/rows/pod/driver/messages.h"
#include "base/ipc/helper.h"
#include "base/js.h"

/* A kubectl that goes on running. Zero is none. */
struct running {
	pid_t pid;
	int errors;
	struct buf said; /* The end of its standard error. */
};

/* A kubectl whose answer is wanted later. Zero is none. */
struct inquiry {
	struct running kubectl;
	int out;
	struct err failure; /* Why it could not start. */
};

struct driver {
	struct channel *supervisor;
	struct driver_setup *setup;
	int64_t began;
	char *context, *namespace; /* NULL until they are known. */

	char *name;  /* The Job's. With no name there is none. */
	json_t *job; /* As it was asked for. */
	json_t *pod; /* As it was when it began to run. */

	struct inquiry policies, adoption;

	struct helper *tunnel;
	struct channel *to_tunnel, *to_pod;
	char *script; /* For each exec. */
	bool gzipped;
	struct running exec;
	bool streaming; /* The pod runs, so there ought to be an exec. */
	bool joined, dropped, stopping, warned;
	unsigned failures; /* Execs in a row that did not join. */
	unsigned joins;
	int64_t retry_at, away_since;
	enum { AWAY_UNTOLD, AWAY_TOLD, AWAY_EXPLAINED } away; /* What the user knows. */
	bool evicted, told_end, heard_end;
	bool over; /* The supervisor has hung up. */
};

/* main.c */

enum { DRIVER_WAITS_MAX = 6 };

/* Polls once, and meanwhile looks after the stream. Does not return if the session is over. */
void driver_wait(struct driver *d, struct pollfd *fds, size_t count, int timeout_ms);
void driver_pause(struct driver *d, int ms);
int driver_time_left(const struct driver *d); /* For the start. */

/* Calls the pod, as channel_await does. */
void *driver_ask(struct driver *d, struct message m, layout_fn *reply, struct err *e);

PRINTF(2, 3) void driver_notice(struct driver *d, const char *fmt, ...);
void driver_progress(struct driver *d, const char *what);
void driver_report(struct driver *d, const struct err *why); /* Only the first is passed on. */
_Noreturn void driver_fail(struct driver *d, const struct err *why);

/* kubectl.c. Arguments are NULL-ended, and follow those for the context and the namespace. */

#define ARGS(...) ((char *[]){ __VA_ARGS__, NULL })

/* `input` and `out` may be NULL. The error has kubectl's own words. */
int kubectl_run(const struct driver *d, char *const args[], const json_t *input, struct buf *out,
		struct err *e);
json_t *kubectl_json(const struct driver *d, char *const args[], const json_t *input,
		     struct err *e); /* No output is JSON's null. */

/* The same in two steps, so that calls overlap. The second waits in driver_wait. */
void kubectl_inquire(const struct driver *d, char *const args[], struct inquiry *q);
json_t *kubectl_answer(struct driver *d, struct inquiry *q, struct err *e);

/* Borrows `in` and `out`. */
int kubectl_start(const struct driver *d, char *const args[], int in, int out, struct running *r,
		  struct err *e);
struct pollfd kubectl_poll(const struct running *r);
void kubectl_listen(struct running *r);

/* Gives it a moment to finish, and then kills it. Fills in `said` with its last words. */
void kubectl_stop(struct running *r, int patience_ms, struct err *said);

/* pod_job.c */

/* Returns once d->pod runs. By then its stream, d->policies and d->adoption have been begun. */
int pod_job_start(struct driver *d, struct err *e);
int pod_job_adopt(struct driver *d, struct err *e); /* Lets it outlive the time for the start. */
void pod_job_delete(struct driver *d);
char *driver_pod_name(const struct driver *d); /* Borrowed. */

/* The pod as it is now: JSON's null if it has gone, and NULL if the cluster cannot be asked. */
json_t *pod_job_look(const struct driver *d);

/* exec_stream.c */

int exec_stream_prepare(struct driver *d, struct err *e);
int exec_stream_tend(struct driver *d); /* Returns when it next has something to do, or -1. */
void exec_stream_admit_files(struct driver *d); /* Whatever is sent later queues behind them. */
void exec_stream_end(struct driver *d);

/* upload.c: sets d->script, and gives the tunnel what that reads. Not every image has gzip. */

int upload_prepare(struct driver *d, bool gzipped, struct err *e);

/* proof.c */

struct proof {
	struct driver_attempt attempts[POD_TARGETS_MAX];
	struct pod_target targets[POD_TARGETS_MAX];
	size_t count;
	int slowest_ms; /* Of the answers. */
	char *closing;  /* A policy of the namespace's that denies the pod's egress, or NULL. */
	char *evidence;
};

void proof_list_policies(struct driver *d); /* Begins what the next one finishes. */
int proof_read_policies(struct driver *d, struct proof *p, struct err *e);

/* Makes the pod's own policy, and shows from inside that it holds. `env` is the pod's. */
int proof_make(struct driver *d, const struct strv *env, struct proof *p, struct err *e);

/* Fails if it holds no longer. */
int proof_check(struct driver *d, struct proof *p, struct err *e);
