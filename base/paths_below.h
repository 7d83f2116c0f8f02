#pragma once

#include <string.h>

#include "base/paths.h"

/* The part of path that lies below dir, as for paths_within. NULL if none does. */
static inline const char *paths_below(const char *path, const char *dir)
{
	if (!paths_within(path, dir) || strlen(path) <= strlen(dir))
		return NULL;
	path += strlen(dir);
	return path + (*path == '/');
}
