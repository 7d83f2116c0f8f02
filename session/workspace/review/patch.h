/* Writes a patch that `git apply` takes. */
#pragma once

#include "session/workspace/review/view.h"

/* Adds to an array the changed paths that a patch cannot hold because they are not covered. */
int patch_write(const struct view *v, const struct entry *before, const struct entry *after, int fd,
		json_t *omitted, struct err *e);
