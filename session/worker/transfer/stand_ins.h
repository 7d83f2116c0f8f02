/* Secrets in files that are about to be committed: placeholders for them, and the values
 * themselves. */
#pragma once

#include "session/worker/transfer/transfer_plan.h"

/*
 * For quarantine's `inspect`, with a transfer. Refuses a file that has the placeholder of a value
 * which the working file or the user's HEAD has at that path.
 */
int stand_ins_refuse(void *transfer, const char *path, const void *bytes, size_t size,
		     struct err *e);

/* Whether every secret of a file that has some is in `committed` too. `path` is in the workspace.
 */
bool stand_ins_all_committed(const struct transfer *c, const char *path, const struct buf *bytes,
			     const struct buf *committed);

/* Appends the file that a tree has at `path`, and returns its mode; or 0. */
unsigned stand_ins_read(const struct transfer *c, const git_oid *tree, const char *path,
			struct buf *out);
