/* A project's private home. The agent owns all that is in it, so no link there is followed. */
#pragma once

#include "session/supervisor/core/session.h"

/* Where a session's private home lies on the host, or NULL if the plan has none. Borrowed. */
const char *home_source(const struct launch *plan);

/* Opens the directory that holds `path`, making it and setting aside whatever is in its way. */
int home_open_parent(int home, const char *path, struct err *e);
