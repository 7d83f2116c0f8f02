/* Where a path lies with respect to the paths that were asked for. "" is the whole tree. */
#pragma once

#include "base/strv.h"

enum scope { SCOPE_OUTSIDE, SCOPE_ABOVE, SCOPE_INSIDE };

/* No paths at all is the whole tree too. */
enum scope scope_of(const struct strv *paths, const char *path);
