/* Writes a patch that `git apply` takes. */
#pragma once

#include "session/worker/past/authors.h"

struct patching {
	const struct tree_view *view;
	int fd;
	json_t *omitted; /* An array, which gets the changed paths that a patch cannot hold. */
	struct authors *authors; /* With no files yet; NULL if they are not known. */
	enum author only;        /* Whose changes it holds, if they are. */
};

int patch_write(struct patching *w, const struct entry *before, const struct entry *after,
		struct err *e);
