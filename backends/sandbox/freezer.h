/* Stops a sandbox's host processes in a way that they can neither see as a stop nor undo. */
#pragma once

#include "backends/sandbox/backend.h"

/* Ops for a row. By cgroup where this user can have one, and otherwise as freezer_trace. */
int freezer_freeze(struct sandbox *box, struct err *e);

/* By ptrace, all that descends from box->pid. */
int freezer_trace(struct sandbox *box, struct err *e);

void freezer_thaw(struct sandbox *box);

/* Kills what is held by ptrace, since only the tracer can let it finish dying. */
void freezer_free(struct sandbox *box);
