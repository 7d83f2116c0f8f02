/*
 * Where an OCI engine runs: namespaces that hold the bundle, the engine's state and the sandbox's
 * network. The root filesystem is assembled there by the same code as for every row, so the engine
 * resolves no path that an agent could have shaped. When the jail ends, all that is in it ends.
 */
#pragma once

#include "backends/linux/mount_tree.h"
#include "backends/sandbox/namespaces.h"

/* Paths inside the jail. */
#define OCI_JAIL_DIR "/run"
#define OCI_JAIL_BUNDLE OCI_JAIL_DIR "/bundle"
#define OCI_JAIL_ROOTFS OCI_JAIL_BUNDLE "/rootfs"
#define OCI_JAIL_STATE OCI_JAIL_DIR "/state"
#define OCI_JAIL_PID_FILE OCI_JAIL_DIR "/pid"

struct oci_jail {
	/* The row sets these. */
	char *engine; /* Its path. Freed with the jail. */
	struct identity who;
	bool user_namespace;
	bool layered; /* The host's system directories get a writable layer. */
	enum capture_mode network;
	const char *extra; /* Another of our programs to put beside the init, or NULL. */
	/* Runs inside, once the tree stands. Writes the bundle's config. */
	int (*set_up)(const struct sandbox *box, const struct tree *tree, struct err *e);

	struct namespaces holder; /* Its first process, which only waits. */
	int lifeline;
};

/* Gives the jail the other users that an image has, or tells the user why it cannot. */
void oci_jail_map_others(const struct sandbox *box, struct oci_jail *jail);

/* Returns while the jail is being made, so the row can work until it calls namespaces_finish. */
int oci_jail_open(struct sandbox *box, struct oci_jail *jail, struct err *e);
void oci_jail_close(struct oci_jail *jail);

struct oci_jail_job {
	struct strv argv; /* From the engine's first option. */
	int stdio[2];     /* -1 for /dev/null. Standard error is the sandbox's log. */
	bool limited;     /* It joins the sandbox's cgroup. */
	/* May be NULL. Runs in the jail before the engine does. */
	int (*inside)(void *arg, struct err *e);
	void *arg;
	int needs; /* A descriptor that `inside` uses, if above 2. */
};

/* Runs the engine to its end, and frees job->argv. The error has the engine's own words. */
int oci_jail_run(struct sandbox *box, const struct oci_jail *jail, struct oci_jail_job *job,
		 struct err *e);

/* The host's pid for the process that the engine named in OCI_JAIL_PID_FILE. */
pid_t oci_jail_started(const struct oci_jail *jail, struct err *e);
