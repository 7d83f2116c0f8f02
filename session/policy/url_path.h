/* The one form of a URL's path that rules are matched on. */
#pragma once

#include <stdbool.h>

/*
 * Returns the path of a request target, to be freed: no query, unreserved characters decoded, other
 * escapes in upper case, bytes outside printable ASCII escaped, runs of slashes merged and dot
 * segments resolved. *ambiguous (may be NULL) says that servers differ on which path is meant, so
 * that no rule should allow it by its path.
 */
char *url_path_normalise(const char *target, bool *ambiguous);
