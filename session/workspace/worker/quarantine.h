/*
 * Takes new files that would make git on the host run something out of git directories: commondir,
 * config.worktree, a submodule's config, hooks. What was there at the start is left alone.
 */
#pragma once

#include "base/js.h"
#include "session/workspace/mirror/mirror.h"

struct quarantine_plan {
	const char *workspace;
	struct strv git_dirs; /* The project's own. The mirror reports the nested ones. */
	struct strv guarded;  /* Read-only inside, so that only the host can change them. */
	int vault; /* The session's directory, borrowed. Files go to quarantine/ in it. */
	void (*emit)(void *arg, json_t *event); /* Takes {event, ...}. */
	void *arg;
};

/* Takes the plan's lists. Call it after the mirror's first scan, and before the agent starts. */
struct quarantine *quarantine_new(const struct quarantine_plan *plan, struct mirror *m);
void quarantine_free(struct quarantine *q); /* Accepts NULL. */

/* Checks the repositories that events or scans have pointed to; with `all`, every one. */
void quarantine_check(struct quarantine *q, bool all);
