/*
 * A session's checkpoints. Number N of the session KEY is the ref refs/sessions/KEY/N: a commit
 * without parents, so that any can expire, whose message ends in its record as a line of JSON.
 * A record is {id, time, label, kind, files, mode, ...}; loading adds `tree` and `commit`.
 */
#pragma once

#include "base/js.h"
#include "session/worker/store/store.h"
#include "session/worker/store/tree.h"

/* Ends the key under which a staged session saves the real tree before each apply. */
#define HISTORY_REAL "-real"
/* Likewise, for the files of its lower layers. */
#define HISTORY_LOWER "-lower"

struct history {
	struct store *store;
	const char *key;
	json_t *records; /* Oldest first. */
	int64_t next;    /* The number that the next will get. */
	size_t unreadable;
};

/* Brings records up to date. A checkpoint that cannot be read is left out of them. */
int history_load(struct history *h, struct err *e);
void history_free(struct history *h);
#define AUTO_HISTORY __attribute__((cleanup(history_free)))

/* Borrowed. The error of history_find says which numbers there are. */
json_t *history_find(const struct history *h, int64_t id, struct err *e);
json_t *history_last(const struct history *h);

/*
 * The checkpoint before the rollback that wrote a segment of the change log. NULL if that rollback
 * has been taken back since, by an undo or by a rollback to this checkpoint.
 */
const json_t *history_rollback_at(const struct history *h, int64_t segment);

/* A checkpoint's top directory. */
struct entry history_root(const json_t *record);

/* A checkpoint's ref, to be freed. While that file is in the store, so is all that it names. */
char *history_ref(const struct history *h, int64_t id);

/* A session that is in use holds a shared lock. Returns its descriptor, or -1. `how` is flock's. */
int history_lock(const struct history *h, int how);
bool history_any_in_use(struct store *s, const char *except_key);

/* The rest need the store's lock. */

/* Commits the store with a new checkpoint of root, and completes its record. */
int history_add(struct history *h, const struct entry *root, json_t *record, bool durable,
		struct err *e);
/* Makes sure that the checkpoints which were added without `durable` are on the disk too. */
int history_flush(struct history *h, struct err *e);

int history_remove(struct history *h, int64_t id, struct err *e);
int history_remove_all(struct history *h, struct err *e);

/* Loads the history of each session in turn, until a visit fails. */
typedef int history_fn(void *arg, struct history *h, struct err *e);
int history_each(struct store *s, history_fn *visit, void *arg, struct err *e);
