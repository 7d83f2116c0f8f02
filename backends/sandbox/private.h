/* What the files of this folder share, and the rows have no use for. */
#pragma once

#include "backends/sandbox/guest_channel.h"

/*
 * A change of state. They run one at a time and in order, each on a coroutine, so `run` may wait.
 * `done` is called from the loop, and may be NULL.
 */
struct change {
	int (*run)(struct change *c, struct err *e);
	sandbox_done *done;
	void *arg;
	bool needs_thaw; /* While the sandbox is frozen, it lets later ones pass. */
	struct saved *saved;
	sandbox_job *work;

	TAILQ_ENTRY(change) entry;
	struct sandbox *box;
	int result;
	struct err why;
};
void change_queue(struct sandbox *box, const struct change *change);

/* Lets the one that is under way finish, and cancels the rest. */
void change_end_all(struct sandbox *box);

/* Within a change or at the end: calls the settle hook and waits for it. */
int change_settle(struct sandbox *box, enum sandbox_moment moment, struct err *e);

/* The same for MOMENT_TASK, with what the row has to copy. */
int change_settle_all(struct sandbox *box, struct err *e);

/* A message to the guest, or a call, which is held back while the sandbox is frozen. */
struct request {
	layout_fn *reply; /* NULL for a message. */
	int timeout_ms;
	/* Gets the reply's body, or else why there is none. */
	void (*finish)(const struct request *r, void *reply, const struct err *why);
	union {
		sandbox_done *listen;
		sandbox_who_done *who;
		sandbox_dial_done *dial;
		sandbox_ports_done *ports;
		sandbox_files_done *files;
		sandbox_activity_done *activity;
	} done; /* NULL once it is forgotten. */
	void *arg;
	uint32_t id;
	uint16_t port;
	struct sandbox_program known;

	TAILQ_ENTRY(request) entry;
	struct sandbox *box;
	struct message held;
	struct event *skipped;
};
void request_call(struct sandbox *box, const struct request *request, struct message m);
void request_send(struct sandbox *box, struct message m);

/* Finishes a request from the loop, with neither a reply nor an error. */
void request_skip(struct sandbox *box, const struct request *request);
void request_release_held(struct sandbox *box);
void request_end_all(struct sandbox *box);

/* Handlers of the guest's messages. Here and below, arg is the sandbox. */
void task_exited(void *arg, struct message *m);
void task_stopped(void *arg, struct message *m);
void forwards_accepted(void *arg, struct message *m);

void task_describe_all(const struct sandbox *box, struct buf *ids);
void task_keep_only(struct sandbox *box, const struct guest_rejoin *theirs);
void task_free_all(struct sandbox *box);

bool forwards_has(const struct sandbox *box, uint16_t port);
void forwards_free_all(struct sandbox *box);

/* For a sandbox that starts from saved memory. A forward that nobody asks for again is closed. */
int saved_begin(struct sandbox *box, struct err *e);
json_t *task_describe(const struct task *task); /* NULL unless it has a terminal. */
json_t *forwards_describe(const struct sandbox *box);
void forwards_revive(struct sandbox *box, const json_t *described);
void forwards_drop_unclaimed(struct sandbox *box);

void replay_send(void *arg); /* What has had to wait, if it need not any more. */
