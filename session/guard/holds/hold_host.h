/*
 * What the holds know of the host outside their tree. The jail can stat any path there, but opens
 * few, so the supervisor reads git's config files for it and tells it only where they lead.
 */
#pragma once

#include "session/guard/holds/messages.h"
#include "session/guard/rule/context.h"

struct hold_host {
	const struct guard_context *context;
	const struct holds_setup *setup;
	struct dict files; /* By path: its stamp, and its text unless that is being asked for. */
	size_t unanswered;
};

/* Appends what the supervisor has told of a file in that state. If it has not, fails and asks. */
bool hold_host_read(struct hold_host *host, const char *path, const struct stat *st,
		    struct buf *out);

void hold_host_learn(struct hold_host *host, const struct hold_host_file *file);

/* A number that changes when the file does. */
int64_t hold_host_stamp(const struct stat *st);

/* A path as a git setting spells it, made absolute. NULL if it is no path that this can tell. */
char *hold_host_expand(const char *home, const char *user, const char *base, const char *path);
