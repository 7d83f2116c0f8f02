/*
 * What the agent writes beside the workspace looks as if it were among the user's projects, but is
 * in the private home or in memory. So the directory around the project is made read-only. Where
 * it has to stay writable, as the home and /tmp do, what appears there is kept and reported.
 */
#pragma once

#include "session/supervisor/core/session.h"

struct beside {
	struct strv inside, kept; /* The writable directories above the project: there, and here. */
	struct strv present;      /* What they held at the start, by its path inside. */
	char *temporary;          /* The directory that stands in for /tmp, or NULL. */
};

/* Adds to a plan that is otherwise whole. `b` is zeroed. */
int beside_plan(struct session *s, struct beside *b, struct err *e);

/* Once the sandbox is gone. Gives notices, and adds "beside" to the summary: [{path, kept}]. */
void beside_report(struct session *s, const struct beside *b, json_t *summary);
void beside_free(struct beside *b);
