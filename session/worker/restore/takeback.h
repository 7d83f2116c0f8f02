/* Plans the steps that turn the workspace into its past, whatever checkpoints cover. */
#pragma once

#include "session/worker/past/past.h"
#include "session/worker/restore/plan.h"

/* The steps borrow from `past`. p->target and the file index only decide how they are listed. */
int takeback_plan(struct plan *p, const struct past *past, struct err *e);
