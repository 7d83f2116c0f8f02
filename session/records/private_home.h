/* A project's private home. The agent owns all that is in it, so no link there is followed. */
#pragma once

#include <sys/types.h>

#include "base/err.h"

/* Opens the directory that holds `path`, making it and setting aside whatever is in its way. */
int private_home_open_parent(int home, const char *path, struct err *e);

/* Renames `name` if it is there but is not of that S_IF type. */
int private_home_set_aside(int dir, const char *name, mode_t wanted, struct err *e);
