/* Unified diffs. libgit2 has them too, but loading it would slow the start of every session. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Appends the hunks, with three lines of context. False if there are too many lines to compare. */
bool line_diff(const struct buf *old, const struct buf *now, struct buf *out);
