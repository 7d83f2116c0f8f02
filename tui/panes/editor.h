/* Opens a file of a session's tree in the user's editor, which runs on the host. */
#pragma once

#include "base/js.h"

struct editing {
	const json_t *session, *changes; /* Those topics. */
	const char *path;                /* From the top of the tree. */
	int line;                        /* Or 0. */

	/* Gives a program the terminal until it ends. Returns its status, or -1. */
	int (*run)(void *arg, const char *path, char *const argv[], char *const env[],
		   struct err *e);
	void *arg;
};

int editor_open(const struct editing *what, struct err *e);
