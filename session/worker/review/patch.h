/* Writes a patch that `git apply` takes. */
#pragma once

#include "session/worker/past/authors.h"
#include "session/worker/review/fold.h"

struct patching {
	const struct tree_view *view;
	int fd;
	json_t *omitted; /* An array, which gets the changed paths that a patch cannot hold. */
	struct authors *authors; /* With no files yet; NULL if they are not known. */
	enum author only;        /* Whose changes it holds, if they are. */

	const struct strv *paths, *except; /* Pathspecs to keep and to leave out. May be NULL. */
	struct folding *folding;           /* Unless NULL, ignored files are left out, */
	json_t *ignored_flagged;           /* and this array gets those that deserve a look. */
	bool counts; /* Instead of a file's patch: "lines ADDED REMOVED NAME" or "bytes NEW OLD
			NAME". */
};

int patch_write(struct patching *w, const struct entry *before, const struct entry *after,
		struct err *e);
