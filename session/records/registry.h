/*
 * The list of sessions: one directory each under sessions/ in the state folder. A record is
 * {name, row, workspace, project, command, started, state}, with {socket, pid} while it runs and
 * {ended, status, summary} afterwards. A session runs for as long as a supervisor holds its lock.
 * `workspace` is where that folder is now, as far as whereabouts.h can tell.
 */
#pragma once

#include "base/js.h"

/* In a session's directory. */
#define REGISTRY_RECORD "session.json"
#define REGISTRY_LOCK "lock"

/* Every record, oldest first. */
json_t *registry_list(struct err *e);

/* Adds a sentence for each session that the list leaves out because its record cannot be read. */
void registry_unreadable(struct strv *why);

/* The record of that name, or with NULL this directory's latest. */
json_t *registry_find(const char *name, struct err *e);

/* That of a name alone, with no advice in the error. */
json_t *registry_read(const char *name, struct err *e);

/* As registry_find, once the session has ended. Fails after timeout_ms, unless that is -1. */
json_t *registry_wait(const char *name, int timeout_ms, struct err *e);

/* A session's directory. */
char *registry_path(const char *name, struct err *e);
int registry_open(const json_t *record, struct err *e); /* With a NULL record, e is kept. */

int registry_check_name(const char *name, struct err *e);

/* Makes a session's directory, named `wanted` or else after the workspace, and takes its lock. */
char *registry_create(const char *wanted, const char *workspace, int *lock, struct err *e);

/* Takes the lock of a session that has ended. Waits a few seconds for a hold to end. */
int registry_lock(const char *name, struct err *e);

/*
 * Keeps an ended session from being resumed or removed until the result is closed. Fails if it has
 * run since `record` was read.
 */
int registry_hold(const json_t *record, struct err *e);

int registry_save(int dir, json_t *record, struct err *e);

/* Makes the folder now at a record's path the workspace of the ended sessions that shared its. */
int registry_adopt(json_t *record, struct err *e);

/* Seals the values that the records of ended sessions of version 1 have in the plain. */
void registry_upgrade(void);

/* Removes the directory of a session whose lock the caller holds. */
int registry_remove(const char *name, struct err *e);
