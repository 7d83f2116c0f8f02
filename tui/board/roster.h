/*
 * Every session's record and status, kept up to date by inotify. Only a session that has requests
 * is connected to, so no other is woken.
 */
#pragma once

#include "tui/core/state.h"

struct remote;

struct roster *roster_open(struct event_base *loop, void (*changed)(void *arg), void *arg);
void roster_close(struct roster *r); /* Accepts NULL. */

/* Replaces the sessions of another machine with these records, by name. They may be NULL. */
void roster_set_remote(struct roster *r, struct remote *remote, json_t *records);

/* Closes the connections that are no longer needed. Not from within a client's callback. */
void roster_prune(struct roster *r);

/* The records: those that are not done, by name, and then the rest, latest first. To be released.
 */
json_t *roster_sessions(const struct roster *r);

/* The requests of all, by session and age, each with its session's `name` and `run`. Likewise. */
json_t *roster_requests(const struct roster *r);

/* The connection over which that request came, or NULL if it waits no longer. */
struct client *roster_asker(const struct roster *r, const json_t *request);

/* Why the roster may be out of date, or NULL. */
const char *roster_fault(const struct roster *r);
