/* A supervisor's life: it starts the modules and the agent, serves clients, and ends the session.
 */
#pragma once

#include <sys/types.h>

#include "session/supervisor/core/session.h"

enum start_mode {
	START_NEW,
	START_RESUME, /* Run an ended session again. */
	START_REVIEW, /* Serve one client for an ended session, with no sandbox. */
};

struct start {
	enum start_mode mode;
	const char *name;      /* NULL for a new session that is named after its workspace. */
	const char *workspace; /* Absolute and link-free. Not read for a review, nor is the rest. */
	struct settings *settings;
	char *const *command;
	bool headless, terminal; /* As in struct session. */
	unsigned short rows, cols;
	int vault_key;
};

/* Forks a supervisor, which outlives the caller. *sock is its first client's connection. */
pid_t supervisor_fork(const struct start *start, int *sock, struct err *e);

extern const struct module *const supervisor_modules[];
