/*
 * The process that serves one tree over FUSE, and asks the guard before it reads or changes a file.
 *
 * Beside the guard's messages it takes {op}: "settle" {moment} and "refuse", each with
 * "call", and "ping". It sends {event}: "pong", "failed" {error}, "active" for the first request
 * after a ping, "busy", "waiting" {count}, and "changed" {paths} for what the host has changed.
 */
#pragma once

#include "base/js.h"

struct fileserver_plan {
	const json_t *config; /* The guard's. */
	int channel;          /* To the supervisor. */
	int mounted;          /* Where the row sends the FUSE device. It is only peeked at. */
	/* These two outlast a server, so that the next can go on where it stopped. */
	int memory;         /* A file that is empty at first. */
	const char *drafts; /* A directory. */

	bool root_inside;
};

/* Returns an exit status once the filesystem is unmounted or the supervisor has gone. */
int fileserver_run(const struct fileserver_plan *plan);
