#include "session/worker/index/scope.h"

#include <string.h>

static bool is_within(const char *path, const char *dir)
{
	size_t length = strlen(dir);

	return !length ||
	       (strncmp(path, dir, length) == 0 && (!path[length] || path[length] == '/'));
}

enum scope scope_of(const struct strv *paths, const char *path)
{
	enum scope scope = paths->count ? SCOPE_OUTSIDE : SCOPE_INSIDE;

	for (size_t i = 0; i < paths->count; i++) {
		if (is_within(path, paths->items[i]))
			return SCOPE_INSIDE;
		if (is_within(paths->items[i], path))
			scope = SCOPE_ABOVE;
	}
	return scope;
}
