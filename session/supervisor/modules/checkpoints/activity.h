/* What the host's /proc says about who may be changing the workspace. */
#pragma once

#include "session/supervisor/core/session.h"
#include "session/worker/messages.h"

enum { IDLE_SPANS_MAX = 256 };

/*
 * Adds the workspace's files that are mapped shared. Every process of the sandbox is asked, and
 * then for a few milliseconds the host's, newest first.
 */
void activity_mapped(struct session *s, struct strv *out);

/*
 * The times in which nothing in the sandbox ran, so that a file that changed then was changed from
 * outside. inotify does not say who wrote; the processes' CPU clocks can say who did not.
 */
struct idleness {
	struct idle_span spans[IDLE_SPANS_MAX]; /* Oldest first. */
	size_t count;
	int64_t since;   /* When the present span began, or 0 if there is none. */
	uint64_t clocks; /* Of the CPU clocks at that time. */
};

/* As the members "idle" and "idle_since" of a stored object. */
void idleness_load(struct idleness *i, const json_t *stored);
void idleness_save(const struct idleness *i, const struct session *s, json_t *stored);

/* Looks at the clocks. Without a sandbox, all time is idle. */
void idleness_sample(struct idleness *i, struct session *s);

/* Ends the present span, because bellglass is about to write to the workspace itself. */
void idleness_interrupt(struct idleness *i, struct session *s);
