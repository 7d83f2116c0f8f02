/*
 * The jail that bellglass's own processes enter before they read hostile bytes. With no grants, a
 * process can compute, wait, and use the descriptors that it has or is sent. Every other system
 * call fails with EPERM. It holds no capability, leaves no core dump and cannot be traced, and root
 * becomes nobody.
 *
 * Landlock does not cover attributes: any jail can stat any path, and one that may write can change
 * the mode, owner and times of any file, as far as its user may.
 */
#pragma once

#include "base/err.h"

enum {
	JAIL_NETWORK = 1, /* Accept connections, and open IP and routing sockets. */
	JAIL_THREADS = 2,
	JAIL_KEEP_USER = 4,   /* Stay root, with its power over files, if that is who started it. */
	JAIL_FILE_SERVER = 8, /* Special files, extended attributes and a choice of CPU. */
	JAIL_PARENT = 16,     /* Reap its children, and signal its own process group. */
	JAIL_ATTRIBUTES = 32, /* Extended attributes, of files that it has open. */
	JAIL_ACCEPT = 64,     /* Accept connections on the sockets that it has. */
	JAIL_PAIRS = 128, /* Make pairs of stream sockets, which reach nothing but each other. */
};

struct jail {
	unsigned grants;
	const char *const *read;  /* NULL-ended paths that it may read, or NULL. */
	const char *const *write; /* Those that it may change. Landlock holds it to both lists. */
};

int jail_enter(const struct jail *jail, struct err *e);
