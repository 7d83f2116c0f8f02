/* What the user is shown of a held change. */
#pragma once

#include "session/guard/holds/hold_index.h"

enum { HOLD_DIFF_MAX = 64 << 10 };

/*
 * Makes {id, path, why, diff, findings} for a change and the findings that it would add. The id
 * stands for all the rest, and `findings` lists the digests that an approval covers. Fails if the
 * change cannot be shown whole.
 */
json_t *hold_request_make(struct hold_index *x, const struct file_change *change, bool folding,
			  json_t *findings, struct err *e);
