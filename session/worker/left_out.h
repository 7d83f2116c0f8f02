/* What an apply does about the paths that checkpoints leave out, which it cannot write. */
#pragma once

#include "session/worker/restore/merge.h"
#include "session/worker/transaction.h"

/* Adds a note for each that the agent has changed and the merge has not named. */
void left_out_note(const struct transaction *t, struct merge *m);

/* Fails if the planned commits change one, so that the user's file would be left behind HEAD. */
int left_out_check(const struct transaction *t, struct err *e);
