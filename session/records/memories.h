/*
 * The memory that a session has saved: memory/N/ in its directory, for checkpoint N, with the files
 * below. While a session is hibernated its record has "hibernated": {time, headless}, with
 * `checkpoint` if it has memory to go on from, `lasting` if that is to outlast the waking, `idle`
 * if nobody asked for it, and `restart` if the user chose to do without the memory.
 */
#pragma once

#include "base/js.h"

#define MEMORIES_FOLDER "memory"
#define MEMORIES_DRAFT MEMORIES_FOLDER "/new"
#define MEMORIES_IMAGE "image" /* See backends/sandbox/saved.h. */
#define MEMORIES_STATE "state" /* The image's key, and what the modules remember. */

/* In the session's directory: the variables that a hibernated session was started with. */
#define MEMORIES_ENVIRONMENT "environment"

/* In its store, before its key: an empty file, while which its checkpoints do not expire. */
#define MEMORIES_PIN "hibernated-"

/* `dir` is the session's, here and below. */
int memories_open(int dir, int64_t id);
void memories_remove(int dir, int64_t id);
int memories_commit(int dir, int64_t id, struct err *e); /* The draft becomes that one. */

/* An object, sealed under the local key. e->code is ESTALE for one that can never be read. */
int memories_save(int dir, const char *name, json_t *object, struct err *e);
json_t *memories_load(int dir, const char *name, struct err *e);

/* The member "hibernated" of a session that is, or NULL. */
json_t *memories_mark_of(const json_t *record);

/* Takes a new such member, or NULL for none, and saves the record. A mark is made durable. */
int memories_mark(int dir, json_t *record, json_t *mark, struct err *e);

/* Removes what only that mark needed. */
void memories_release(int dir, const json_t *mark);

/* Ends a hibernated session for good. Fails if it is running. */
int memories_end(const char *name, struct err *e);

/*
 * Removes a session's memory that is older than keep_ms, and the oldest of what is over max_size,
 * but never that on which it is hibernated. Returns the bytes freed.
 */
int64_t memories_expire(int dir, const json_t *record, int64_t keep_ms, int64_t max_size);
int64_t memories_collect(int64_t keep_ms, int64_t max_size); /* Of every session. */
