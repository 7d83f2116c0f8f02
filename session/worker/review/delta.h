/* The difference between two versions of one file, from libgit2. */
#pragma once

#include <git2/patch.h>

#include "base/js.h"
#include "session/worker/index/tree_view.h"

enum { DELTA_SHOWN_MAX = 4 << 20 }; /* A larger file's lines are neither counted nor shown. */

struct delta {
	struct buf before, after;
	git_patch *patch;
	bool binary;
};

/* Either entry may be NULL. EFBIG if one is over DELTA_SHOWN_MAX. */
int delta_load(struct delta *d, const struct tree_view *v, const struct entry *before,
	       const struct entry *after, struct err *e);
/* The same for a delta whose two buffers are filled already. `flags` are git_diff_option_t's. */
int delta_compare(struct delta *d, uint32_t flags, struct err *e);
void delta_free(struct delta *d);
#define AUTO_DELTA __attribute__((cleanup(delta_free)))

/* {added, removed, binary, credential} */
json_t *delta_measure(const struct delta *d);

/* The reply to the hunks operation. */
json_t *delta_hunks(const struct delta *d);
/* The same, but the hunks are appended to `text` in the unified format, with no line cut. */
json_t *delta_text(const struct delta *d, struct buf *text);

/*
 * Appends `after` without a hunk, if reverse, or else `before` with it. `shown` must be the version
 * that delta_hunks gave.
 */
int delta_splice(const struct delta *d, const char *shown, size_t hunk, bool reverse,
		 struct buf *out, struct err *e);
