/*
 * A running sandbox, as the session sees it on every row. It starts empty; the agent is its first
 * task. Calls may block, each for a bounded time. Callbacks come from the event loop alone. If the
 * process that started a sandbox dies, everything in the sandbox dies.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "backends/launch.h"
#include "base/js.h"

struct event_base;
struct backend_ops;
struct sandbox;
struct task;

/* The row of that name. The error lists the rows, and suggests one. */
const struct backend_ops *backend_find(const char *name, struct err *e);

/* False for a row with no boundary: it ignores the plan's mounts, and its gate is advice. */
bool backend_contains(const struct backend_ops *row);

struct sandbox_program {
	int pid; /* As the sandbox numbers it; 0 if unknown. The rest is hostile text. */
	char name[64];
	char command[512];
};

struct sandbox_hooks {
	/* The sandbox ended by itself. Tasks get no done call after this. */
	void (*lost)(void *arg, const char *why);
	/* A row with no boundary saw a connection that went around the gate. */
	void (*bypassed)(void *arg, int protocol, const struct sockaddr *to,
			 const struct sandbox_program *by);
	void *arg;
};

/* The plan must outlive the sandbox. On failure nothing is left behind. */
struct sandbox *sandbox_start(const struct backend_ops *row, const struct launch *plan,
			      struct event_base *loop, const struct sandbox_hooks *hooks,
			      struct err *e);

/* Kills, reaps and frees, tasks included. Accepts NULL. */
void sandbox_destroy(struct sandbox *box);

/* {engine, filesystem, network, kernel, privilege}, each cell {verdict, evidence}. Borrowed. */
json_t *sandbox_measured(const struct sandbox *box);

enum listener_kind {
	LISTENER_TCP,   /* Every TCP connection. SO_ORIGINAL_DST says where it was going. */
	LISTENER_DNS,   /* Every datagram to port 53. */
	LISTENER_UDP,   /* A copy of, or notice of, every other datagram. */
	LISTENER_PROXY, /* An HTTP proxy port, on a row with no boundary. */
};
struct listener {
	enum listener_kind kind;
	int fd;
};

/* The sockets at which the sandbox's network ends, for the gate to serve. Borrowed. */
size_t sandbox_listeners(const struct sandbox *box, const struct listener **out);

/* Which program holds the IPPROTO_TCP or IPPROTO_UDP socket that the gate sees as `from`. */
bool sandbox_who(struct sandbox *box, int protocol, const struct sockaddr *from,
		 struct sandbox_program *out);

/* Calls nest. The last thaw refreshes first. */
int sandbox_freeze(struct sandbox *box, struct err *e);
void sandbox_thaw(struct sandbox *box);

/* Reapplies the ROLE_GUARD mounts that a rename on the host has removed. */
int sandbox_refresh(struct sandbox *box, struct err *e);

/* Adds the host pid of each process in the sandbox to a JSON array, where the row can see them. */
void sandbox_pids(struct sandbox *box, json_t *out);

struct task_spec {
	char *const *argv;
	bool terminal; /* A new pty of rows by cols; otherwise three pipes. */
	unsigned short rows, cols;
	void (*done)(void *arg, int status); /* As a shell gives it. The task is gone afterwards. */
	void *arg;
};

/* The caller's ends, and the caller's to close: terminal alone, or the other three. Unused: -1. */
struct task_io {
	int terminal; /* Carries the pty's bytes. It need not be a pty itself. */
	int in, out, err;
};

/* Returns once the program runs. If exec itself failed, *status is 126 or 127; otherwise 125. */
struct task *task_start(struct sandbox *box, const struct task_spec *spec, struct task_io *io,
			int *status, struct err *e);
void task_resize(struct task *task, unsigned short rows, unsigned short cols);
void task_signal(struct task *task, int signo); /* To its process group. */
