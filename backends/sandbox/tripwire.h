/*
 * Tells when idle processes begin to work again, and costs no wake-up until then. It is a timer on
 * each one's CPU clock, which takes no privilege.
 */
#pragma once

#include "backends/linux/process_tree.h"
#include "base/err.h"

struct event_base;

/* One in a process at a time. */
struct tripwire *tripwire_new(struct event_base *loop, void (*tripped)(void *arg), void *arg,
			      struct err *e);
void tripwire_free(struct tripwire *t); /* Accepts NULL. */

/* `tripped` is called once, when one of them has used `ms` more. False if that cannot be set up. */
bool tripwire_arm(struct tripwire *t, const struct pids *processes, int ms);
void tripwire_disarm(struct tripwire *t);
