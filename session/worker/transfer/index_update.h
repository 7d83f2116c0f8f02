/* Moves the user's index along with HEAD, and keeps what the user has added to it. */
#pragma once

#include "session/worker/transfer/locked.h"
#include "session/worker/transfer/quarantine.h"

struct index_update {
	git_oid from, to;      /* The trees between which it moves. */
	bool reset;            /* It becomes `to`, whatever was added. */
	git_oid before, after; /* Found: the index itself, as trees. */
};

/* Returns 1, having added their paths as keys, if there are conflicts. */
int index_update_plan(struct index_update *u, struct quarantine *in, struct locked *l,
		      struct dict *conflicts, struct err *e);
