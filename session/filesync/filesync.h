/*
 * The process that keeps the sandbox's copy of one tree in step with it, through the guard.
 *
 * Beside the guard's messages it takes {op}: "ping", "mapped" {paths}; and, with "call", "ready",
 * "settle" {moment}, "drain" and "discard". Those replies have "waiting", the number of changes
 * that the guard holds back, or "error". It sends {event}: "pong", "busy" {paths}, "changed"
 * {paths} for what it has changed in the copy, and "news" {what, path, error} as in enum
 * replica_news.
 *
 * If the supervisor goes, it saves what is left by itself.
 */
#pragma once

#include "backends/sandbox/sandbox.h"

struct filesync_plan {
	const json_t *config; /* The guard's. */
	int channel;          /* To the supervisor. */
	const char *own;      /* The directory for the copy and its journal. */
	const struct strv *apart;
	struct account inside;
	bool relayed, takes_over; /* As in struct replica_options. */
	bool frozen;              /* It must touch nothing before MOMENT_THAWING. */
};

int filesync_run(const struct filesync_plan *plan); /* Returns an exit status. */
