/*
 * One change to the real workspace and its repository, made whole or not at all: an apply, or its
 * undo. It holds the store's lock throughout, so those of all sessions come one after another.
 *
 * The trees before and after are stored first, and then a file that names them. Renaming that file
 * is the moment at which the change counts. Until then, whoever next finds the file takes the
 * change back, and afterwards only clears up.
 */
#pragma once

#include "session/worker/restore/plan.h"
#include "session/worker/transfer/transfer_plan.h"
#include "session/worker/worker.h"

struct transaction {
	struct worker *worker;
	struct worker_setup setup;
	struct worker real; /* Its history is the session's ledger: see formats.md. */
	struct entry before, staged;
	char *own, *prefix;

	/* What the caller plans. */
	struct entry after;
	struct plan plan;
	struct transfer transfer;
	json_t *ledger;    /* The record that goes with `after`. */
	json_t *record;    /* The session's own new record, */
	struct entry tree; /* and its tree. */
};

/* Needs no store and cannot fail. The transfer gets the two git directories and the agent's files.
 */
void transaction_open(struct transaction *t, struct worker *w);
void transaction_close(struct transaction *t);
#define AUTO_TRANSACTION __attribute__((cleanup(transaction_close)))

/* Takes the lock, and stores both trees as they are. */
int transaction_begin(struct transaction *t, struct err *e);

/* Plans the steps from `before` to `after`. */
int transaction_plan(struct transaction *t, struct err *e);

int transaction_commit(struct transaction *t, struct err *e);

/* Deals with one that was cut short, if there is one, and says so. Any session's worker can. */
int transaction_recover(struct worker *w, struct err *e);

/* For a worker that may only read the real tree: takes the lock, and fails if that is half changed.
 */
int transaction_exclude(struct worker *w, struct err *e);
