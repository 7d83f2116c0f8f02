/* What the files of the server share. */
#pragma once

#include <sys/queue.h>

#include "base/ipc/link.h"
#include "session/protocol/client.h"

struct server {
	struct event_base *loop;
	struct link *link;
	struct event *linger;
	char *path, *home;
	int front; /* To the process whose carrier the link has, or -1. */
	int64_t streams;
	LIST_HEAD(, job) jobs;
};

/* One stream of JSON lines, with a supervisor or a subcommand behind it. */
struct job {
	LIST_ENTRY(job) entry;
	struct server *server;
	const struct job_kind *kind;
	struct jsonl *up, *down; /* To the user's machine, and to what is behind or NULL. */
	bool begun, finishing;
	void *own;
};

/* Any but `begin` may be NULL. */
struct job_kind {
	size_t own_size;
	int (*begin)(struct job *j, const json_t *wanted, struct err *e);
	/* False passes it down. */
	bool (*from_above)(struct job *j, const json_t *message);
	/* Prepares it for going up. */
	void (*from_below)(struct job *j, struct jsonl_message *m);
	void (*below_closed)(struct job *j);
	void (*drained)(struct job *j);
	void (*close)(struct job *j);
};

extern const struct job_kind serve_command, serve_session, serve_roster;

/* serve_job.c */
struct job *serve_job_new(struct server *s, const struct job_kind *kind, int sock);
void serve_job_attach(struct job *j, int sock);
void serve_job_event(struct job *j, const char *name, json_t *data); /* Takes data. */
void serve_job_finish(struct job *j); /* Frees it, once what was sent up has been written. */
void serve_job_free(struct job *j);
/* Takes fd, and returns the number of a new stream for it. */
json_t *serve_job_export(struct server *s, int fd);
/* Goes to the directory that `wanted` names from the home directory, or else home and is false. */
bool serve_job_enter(const struct server *s, const json_t *wanted);

/* serve_session.c. The first takes a control connection, and returns a stream's number for it. */
json_t *serve_session_over(struct server *s, const char *name, int sock);
int serve_session_connect(const char *name_and_port);
