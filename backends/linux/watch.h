/*
 * Notes which program is behind each connection while it is still inside the system call, through
 * a seccomp notifier. It only observes: every call goes on, and nothing is enforced by it.
 */
#pragma once

#include "backends/backend.h"

struct watch *watch_new(struct sandbox *box, struct err *e);
void watch_free(struct watch *watch); /* Accepts NULL. */

/* The filter that a task loads; NULL for a NULL watch. watch_add takes the listener it yields. */
const struct buf *watch_filter(const struct watch *watch);
void watch_add(struct watch *watch, int listener);

/* The program that last sent from a port. False for a NULL watch. */
bool watch_recall(const struct watch *watch, int protocol, uint16_t port,
		  struct sandbox_program *out);
