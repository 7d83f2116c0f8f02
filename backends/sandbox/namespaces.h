/*
 * A child process in namespaces of its own, which prepares them and then becomes bellglass-init.
 * It dies with its parent, and with a pid namespace so does everything that it starts.
 */
#pragma once

#include "backends/linux/identity.h"
#include "backends/net/capture.h"
#include "backends/sandbox/backend.h"

struct namespaces_spec {
	int namespaces;             /* CLONE_NEW flags, but for the two that follow from below. */
	const struct identity *who; /* For a user namespace; NULL for none. */
	enum capture_mode network;  /* For a network namespace, unless CAPTURE_OFF. */
	int stdio[2];               /* Standard input and output; -1 for /dev/null. */
	bool outlives;              /* It will notice its parent's death, and must not be killed. */
	bool unlimited;             /* It stays out of box->cgroup. */

	char *const *argv; /* For bellglass-init. */
	/*
	 * May be NULL. Runs in the child first, as `who` with every capability of its user
	 * namespace, with mounts that do not reach the host. `init` is the program, and the
	 * supervisor's descriptors are still open; standard error is box->log.
	 */
	int (*enter)(void *arg, int init, struct err *e);
	void *arg;
};

/* For one step of a start. What fails says so at once, so this need only end what hangs. */
enum { NAMESPACES_START_MS = 300000 };

struct namespaces {
	pid_t pid;
	int report;
};

/* Returns while the child is at work. It has joined box->cgroup. The caller ends out->pid. */
int namespaces_start(struct sandbox *box, const struct namespaces_spec *spec,
		     struct namespaces *out, struct err *e);

/* Waits until it has called exec, or for its error. Adds the listeners to the sandbox's. */
int namespaces_finish(struct sandbox *box, struct namespaces *child, struct err *e);

/* Whether this user can make a user namespace and mount in it. */
int namespaces_available(struct err *e);

/* Work for a short-lived child, which may change its namespaces or keep a processor busy. */
struct child_work {
	int (*run)(void *arg, struct err *e);
	void *arg;
	const int *keep; /* The descriptors that it needs. NULL, before the loop runs, is all. */
	size_t keep_count;
	int timeout_ms; /* 0 means NAMESPACES_START_MS. */
};

/* Waits as a coroutine does, and returns the work's result. */
int namespaces_run(const struct child_work *work, struct err *e);

/* In such a child: a new session, with these and the log as all that a program will inherit. */
int namespaces_take_stdio(const struct sandbox *box, const int stdio[2], struct err *e);

/* Joins one of a process's namespaces ("user", "mnt", "net"), unless it is the caller's already. */
int namespaces_join(pid_t pid, const char *kind, struct err *e);
