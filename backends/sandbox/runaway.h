/*
 * Holds a sandbox to the plan's default limits, which needs no cgroup, and names each limit that is
 * hit. It measures while the sandbox works, and not while it rests.
 */
#pragma once

#include "backends/sandbox/backend.h"

/* Before the first task starts. Sets box->runaway, and completes box->limits. */
int runaway_begin(struct sandbox *box, struct err *e);

/* Both accept NULL. */
void runaway_stir(struct runaway *r); /* A program is starting inside. */
void runaway_free(struct runaway *r);
