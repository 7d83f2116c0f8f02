/*
 * What a rollback means for a repository's branches. Git's files are read as data; git is not run.
 */
#pragma once

#include "session/worker/restore/plan.h"

/* For a .git directory on both sides: notes the branches that move, and spares other worktrees'. */
int branches_plan(struct plan *p, const struct pair *git, struct err *e);

struct branches_state {
	json_t *ids; /* By name. */
	const char *head;
};

/* Says how they move. `where` follows each name. */
void branches_note_moves(struct strv *notes, const char *where, struct branches_state present,
			 struct branches_state past);

/* Gives each of the plan's pins a file of its own, so that restoring packed-refs cannot move it. */
int branches_pin(const struct plan *p, struct err *e);
