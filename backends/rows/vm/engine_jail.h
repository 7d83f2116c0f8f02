/*
 * An engine jail holds the namespaces in which an engine's programs are jailed, and starts them
 * there. It is pid 1 of its own and dies with the supervisor, so none of them can outlive the
 * session. The network stays as one monitor gives way to the next. Once it is set up it executes
 * `bellglass-init jail`, so it holds nothing of the supervisor's memory or environment.
 */
#pragma once

#include "backends/linux/mount_tree.h"
#include "backends/sandbox/namespaces.h"

struct engine_jail_spec {
	const struct identity *who; /* NULL to stay root, for an engine with its own jailer. */
	struct tree *tree;          /* Prepared. It becomes the root; NULL leaves the host's. */
	enum capture_mode network;

	int (*set_up)(void *arg, struct err *e); /* Runs once, inside. May be NULL. */
	void *arg;

	/* For its programs. With `who`, they also get the system call filter of the confined row.
	 */
	uint32_t capabilities; /* With `who`, a bit for each that they keep. */
	bool keeps_groups;     /* Their setgroups does nothing, and succeeds. */
	char *const *env;      /* NULL for none. */
};

/* Zero is none. */
struct engine_jail {
	pid_t pid;
	struct channel *channel;
	bool drops;
	uint32_t capabilities;
	struct buf filter, groups_filter;
	struct strv env;
};

int engine_jail_start(struct sandbox *box, const struct engine_jail_spec *spec,
		      struct engine_jail *out, struct err *e);

/*
 * Returns once the program runs. It gets these descriptors from number 3 on, and writes to the log.
 */
int engine_jail_run(const struct engine_jail *jail, char *const argv[], const int *fds,
		    size_t count, struct err *e);

/* Signals all its programs. After SIGKILL it waits until they have gone. */
int engine_jail_signal(const struct engine_jail *jail, int number, struct err *e);
void engine_jail_stop(struct engine_jail *jail);

/*
 * Adds /dev with next to nothing, the system's programs and libraries, and those beside `program`.
 */
void engine_jail_add_system(struct tree *tree, const char *program);
