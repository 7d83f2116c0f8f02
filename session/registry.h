/*
 * The list of sessions: one directory each under sessions/ in the state folder. A record is
 * {name, row, workspace, project, command, started, state}, and once ended {ended, status,
 * summary}. A session is running for as long as a supervisor holds its lock.
 */
#pragma once

#include "base/js.h"

/* Every record, oldest first. */
json_t *registry_list(struct err *e);

/* The record of that name, or with NULL this directory's latest. */
json_t *registry_find(const char *name, struct err *e);

/* A session's directory, and its control socket. */
char *registry_path(const char *name, struct err *e);
char *registry_socket(const char *name, struct err *e);

/* Makes a session's directory, named `wanted` or else after the workspace, and takes its lock. */
char *registry_create(const char *wanted, const char *workspace, int *lock, struct err *e);
int registry_save(int dir, json_t *record, struct err *e);

/* Removes an ended session. */
int registry_remove(const char *name, struct err *e);
