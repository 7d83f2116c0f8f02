/*
 * Sees a task's connections, commands and refused system calls while it is still inside the call,
 * through a seccomp notifier. What the row's filter refuses is refused whether or not this answers.
 */
#pragma once

#include "backends/sandbox/backend.h"

struct watch *watch_new(struct sandbox *box, struct err *e);
void watch_free(struct watch *watch); /* Accepts NULL. */

/* The filter that a task loads; NULL for a NULL watch. watch_add takes the listener it yields. */
const struct buf *watch_filter(const struct watch *watch);
void watch_add(struct watch *watch, int listener);

/* Adds what activity_log_describe does. Does nothing for a NULL watch. */
void watch_describe(const struct watch *watch, json_t *out);

/* The program that last sent from a port. False for a NULL watch. */
bool watch_recall(const struct watch *watch, int protocol, uint16_t port,
		  struct sandbox_program *out);
