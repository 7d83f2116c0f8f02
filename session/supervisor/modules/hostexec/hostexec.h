/* Host programs that the sandbox may ask for, each with exactly its arguments. */
#pragma once

#include "session/supervisor/core/session.h"

/* Everything is copied. */
struct host_offer {
	const char *name;  /* What it is called inside. NULL: it is asked for by its own words. */
	char *const *argv; /* argv[0] is a path, or is looked up where the sandbox cannot write. */
	char *const *env;  /* NAME=VALUE items on top of the caller's environment, or NULL. */
	const char *dir;   /* Where it runs. NULL: the workspace. */
	bool ask; /* Each run is a request, and has no input. Otherwise it has the caller's. */
};

/* For a prepare step. Returns the path inside of a program that stands in for it, to be freed. */
char *host_offer(struct session *s, const struct host_offer *given, struct err *e);
