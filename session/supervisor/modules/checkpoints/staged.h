/* --staged: the sandbox gets a copy of the workspace, at the workspace's path. */
#pragma once

#include "session/supervisor/core/session.h"

/* Where on the host a path that the sandbox sees really is, to be freed. */
char *staged_host_path(const struct session *s, const char *path);

/* Makes the copy's directory, empty, and turns the plan's mounts to it. */
int staged_plan(struct session *s, struct err *e);
