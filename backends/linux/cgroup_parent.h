/* Where in the unified hierarchy a sandbox's group can be made. */
#pragma once

#include "base/err.h"
#include "base/strv.h"

#define CGROUPS "/sys/fs/cgroup"

/*
 * A group that this user may write, and whose children get these controllers: `own`, which this
 * process is in, or one above it. If only `own` will do, its processes are moved into a child.
 */
char *cgroup_parent(const char *own, const struct strv *controllers, struct err *e);
