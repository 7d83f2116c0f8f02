/* Landlock, at whatever ABI the kernel has. Needs libc alone, so the guest init can link it. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

enum landlock_access {
	LANDLOCK_LIST,    /* List directories. */
	LANDLOCK_READ,    /* And read files. */
	LANDLOCK_RUN,     /* And execute them. */
	LANDLOCK_WRITE,   /* Everything but making device nodes, and the next. */
	LANDLOCK_CONNECT, /* Reach a socket that was made outside. Before ABI 9 that is never
			     refused. */
};

/* The kernel's ABI version; 0 without Landlock. */
int landlock_abi(void);

/* Whether any ruleset fails every rename and link across directories, as in Linux 5.13 to 5.18. */
bool landlock_bars_moves(void);

/* A ruleset that refuses all file access, and signals and abstract sockets across its boundary. */
int landlock_begin(struct err *e);

/* Allows access below path, which may be a file. A missing path is passed over. */
int landlock_allow(int ruleset, const char *path, enum landlock_access access, struct err *e);
int landlock_allow_fd(int ruleset, int fd, enum landlock_access access, struct err *e);

/* Sets no_new_privs and enforces the ruleset. The caller closes it. */
int landlock_enforce(int ruleset, struct err *e);
