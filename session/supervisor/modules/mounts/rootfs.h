/* The image that a session runs in. */
#pragma once

#include "backends/image/image.h"
#include <stdbool.h>

/*
 * What `given` means to backends/image: a path made absolute, or else a name or reference as it is.
 * Relative paths start from `base`. A bare word is a path only if `bare` and no image has that
 * name.
 */
char *rootfs_source(const char *given, const char *base, bool bare);
