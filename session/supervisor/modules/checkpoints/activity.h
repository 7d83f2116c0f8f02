/* What the host's /proc says about who may be changing the workspace. */
#pragma once

#include "session/supervisor/core/session.h"

/*
 * The workspace's files that are mapped shared and writable, as an array of paths. Every process of
 * the sandbox is asked, and then for a few milliseconds the host's, newest first.
 */
json_t *activity_mapped(struct session *s);

/* An array of {path, program, pid} for the workspace's files that programs have open. */
json_t *activity_open_files(struct session *s);

/*
 * The times in which nothing in the sandbox ran, so that a file that changed then was changed from
 * outside. inotify does not say who wrote; the processes' CPU clocks can say who did not.
 */
struct idleness {
	json_t *spans;   /* [from, until] in nanoseconds, oldest first. */
	int64_t since;   /* When the present span began, or 0 if there is none. */
	uint64_t clocks; /* Of the CPU clocks at that time. */
};

/* Looks at the clocks. Without a sandbox, all time is idle. */
void idleness_sample(struct idleness *i, struct session *s);

/* Ends the present span, because bellglass is about to write to the workspace itself. */
void idleness_interrupt(struct idleness *i, struct session *s);
