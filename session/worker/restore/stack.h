/*
 * The refs of a repository in the reftable format. All of them share a stack of files, so one
 * branch can be spared only by writing a table of our own.
 */
#pragma once

#include "session/worker/restore/plan.h"
#include "session/worker/restore/reftable.h"

/* Reads the stack of a git directory. False, with `out` empty, if it has none that is whole. */
bool stack_read(const struct tree_view *v, const struct entry *git, struct reftable *out);

/* Plans for the refs in `spared`, and their logs, to stay as they are while the rest go back. */
int stack_spare(struct plan *p, const struct pair *git, const struct strv *spared, struct err *e);
