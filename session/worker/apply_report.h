/* What an apply or its undo does or would do, for the user; or why it must not be done. */
#pragma once

#include "session/worker/restore/merge.h"
#include "session/worker/transaction.h"

/* Of a transaction that has been planned. If it has a `refusal`, nothing may be written. */
json_t *apply_report(struct transaction *t, const struct job *job, const struct merge *m,
		     struct err *e);
