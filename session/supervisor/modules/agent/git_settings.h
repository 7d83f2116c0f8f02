/* What the user's git makes of their config, in this workspace. */
#pragma once

#include "session/supervisor/modules/mounts/mount_plan.h"

/*
 * By key: the user's own identity and habits, with paths made absolute, and each filter.*.required
 * of the repository's. `folder` is git's in the XDG directory. NULL if git cannot tell.
 */
json_t *git_settings(const struct mount_plan *v, const char *folder);
