/* The ids of a user namespace that the caller has just made. */
#pragma once

#include "base/err.h"

/* Each is one line of uid_map or gid_map, for the caller's own id. setgroups is denied. */
int id_map_write(const char *uids, const char *gids, struct err *e);
