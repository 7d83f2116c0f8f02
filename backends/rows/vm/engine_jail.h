/*
 * An engine jail holds the namespaces in which an engine's programs are jailed, and starts them
 * there. It is pid 1 of its own and dies with the supervisor, so none of them can outlive the
 * session. The network stays as one monitor gives way to the next.
 */
#pragma once

#include "backends/linux/mount_tree.h"
#include "backends/net/capture.h"

struct engine_jail_spec {
	const struct identity
		*who;      /* NULL to stay root, for an engine that has a jailer of its own. */
	struct tree *tree; /* Prepared. It becomes the root; NULL leaves the host's. */
	enum capture_mode network;

	/* Either may be NULL. The first runs once in the engine jail, the second before each
	 * program. */
	int (*furnish)(void *arg, struct err *e);
	int (*confine)(void *arg, struct err *e);
	void *arg;
};

/* Zero is none. */
struct engine_jail {
	pid_t pid;
	int orders;
};

int engine_jail_start(struct sandbox *box, const struct engine_jail_spec *spec,
		      struct engine_jail *out, struct err *e);

/*
 * Returns once the program runs. It gets these descriptors from number 3 on, and writes to the log.
 */
int engine_jail_run(const struct engine_jail *w, char *const argv[], const int *fds, size_t count,
		    struct err *e);

/* Signals all its programs. After SIGKILL it waits until they have gone. */
int engine_jail_signal(const struct engine_jail *w, int number, struct err *e);
void engine_jail_stop(struct engine_jail *w);

/*
 * Adds /dev with next to nothing, the system's programs and libraries, and those beside `program`.
 */
void engine_jail_add_system(struct tree *tree, const char *program);

/* For `confine`: the system call filter of the confined row. */
int engine_jail_filter(struct err *e);
