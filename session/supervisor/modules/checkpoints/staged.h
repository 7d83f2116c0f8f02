/*
 * --staged: the sandbox gets a tree of its own at the workspace's path, and another for a
 * repository that lies outside the workspace. Each is a copy, or an overlay (session/overlay/).
 */
#pragma once

#include "session/supervisor/core/session.h"
#include "session/worker/messages.h"

/* Where on the host a path that the sandbox sees really is, or has its upper layer. To be freed. */
char *staged_host_path(const struct session *s, const char *path);

/* Makes a new session's trees, or mounts an earlier one's. If it runs, turns the plan to them. */
int staged_open(struct session *s, bool running, struct err *e);
void staged_close(struct session *s);

/* Adds the trees to a worker's set-up, which borrows from them. */
void staged_set_up(const struct session *s, struct worker_setup *setup);

/*
 * For a new session, once the worker runs and before the agent does. It notes the refs of an outer
 * repository, takes a fork's tree to its checkpoint, and gives it its parent's grants.
 */
int staged_begin(struct session *s, struct err *e);
