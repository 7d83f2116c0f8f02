/*
 * Measures a sandbox before its first task. The guest init looks around, the host does the same,
 * and each verdict comes from how the two differ. Nothing here knows one row from another.
 */
#pragma once

#include "backends/plan/launch.h"
#include "backends/probe/measurement.h"

struct probe_subject {
	const struct launch *plan;
	struct channel *guest;
	pid_t pid;                        /* The host process whose privilege the agent wields. */
	bool has_gate;                    /* Its network ends at sockets of the host's. */
	const struct measured_node *node; /* NULL if it is on this machine. */
};

/* Waits. Free *out even after a failure. */
int probe_measure(const struct probe_subject *subject, int timeout_ms, struct measurement *out,
		  struct err *e);
void probe_free(struct measurement *m);

/* Marks a privilege cell as that of a sandbox whose programs can make user namespaces. */
void privilege_add_nesting(struct measured_cell *cell);
