/*
 * Helpers' programs that were executed ahead of need. Loading a program's libraries takes longer
 * than anything else in its start, and this way it happens on another processor, while the caller
 * works out what to tell it. Until then a spare waits on its channel, as any new helper does.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/err.h"

struct spare {
	int program; /* The executable, open. */
	int sock;    /* The caller's end of its channel. */
	pid_t pid;
};

struct spares;

/* Opens a helper's executable. */
int spares_open(const char *name, struct err *e);

/* Runs out->program after a delay, and fills in the rest. */
int spares_spawn(const char *name, int delay_ms, struct spare *out, struct err *e);

/* A failure is not reported: it comes again when the helper is needed. Borrows name. */
void spares_add(struct spares **all, const char *name);

/* Hands over a process of that program, if there is one. Accepts NULL for `all`. */
bool spares_take(struct spares **all, const char *name, struct spare *out);

/* Kills and reaps those that were not taken. */
void spares_free(struct spares **all);
