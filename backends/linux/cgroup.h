/*
 * A sandbox's control groups: one in the unified hierarchy, and on a hybrid system one for each
 * limit. They are removed when this process ends, however it does.
 */
#pragma once

#include <sys/types.h>

#include "backends/plan/launch.h"

/*
 * Fails if one of the limits cannot be enforced. `disk` is a path on the disk whose I/O to limit.
 */
struct cgroup *cgroup_new(const struct limits *limits, const char *disk, struct err *e);
void cgroup_free(struct cgroup *group); /* Kills its members. Accepts NULL. */

int cgroup_add(const struct cgroup *group, pid_t pid, struct err *e); /* Accepts NULL. */

/* Whether the kernel has killed a member for the memory limit. Accepts NULL. */
bool cgroup_ran_out(const struct cgroup *group);

/* Whether it has refused a member a new process or thread. Accepts NULL. */
bool cgroup_refused_fork(const struct cgroup *group);

/* The memory limit that this process is under, as in a container; or `most` if that is less. */
int64_t cgroup_own_memory(int64_t most);

bool cgroup_can_freeze(const struct cgroup *group);
int cgroup_freeze(const struct cgroup *group, struct err *e); /* Waits until all have stopped. */
void cgroup_thaw(const struct cgroup *group);
