/*
 * Carries out a plan so that it can be taken back on a full disk. Every new file is written first,
 * under a temporary name. Then only names change, and what is replaced or removed is kept under
 * such a name until the sweep. The plan has no change log, and moves nothing.
 */
#pragma once

#include "session/worker/restore/plan.h"

/* Set the first two, and zero the rest. */
struct reversible {
	struct plan *plan;
	const char *temporary; /* Begins each temporary name. */
	struct aside *asides;  /* One for each step. */
	size_t done;
};

int reversible_prepare(struct reversible *s, struct err *e);

/* Stops at the first step that fails, as one does whose file has changed since the plan. */
int reversible_commit(struct reversible *s, struct err *e);

/* Takes back the steps that were done, and spares a file that was edited since. False if unsure. */
bool reversible_revert(struct reversible *s);

void reversible_free(struct reversible *s);
#define AUTO_REVERSIBLE __attribute__((cleanup(reversible_free)))

/* Removes what any such change between two trees has left in the view's workspace, which is to be
 * `is`. */
int reversible_sweep(const struct tree_view *v, const struct entry *was, const struct entry *is,
		     const char *temporary, struct err *e);
