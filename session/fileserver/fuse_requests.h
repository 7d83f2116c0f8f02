/*
 * The kernel's requests. Each stays in memory that outlasts the server until it is answered, so
 * one that has to wait is simply run again, and so is one that a dead server left.
 */
#pragma once

#include "session/fileserver/server.h"

enum { LOCKED_MAX = 1024 };

/* What else a server leaves for the next. */
struct handover {
	uint64_t handles;            /* How many have been given out. */
	uint64_t locked[LOCKED_MAX]; /* Nodes on which it held locks, or 0. */
};

enum wait_reason { WAIT_NONE, WAIT_USER, WAIT_LOCK, WAIT_REPLAY, WAIT_CACHE };

int requests_open(struct server *s, int memory, struct err *e);
struct handover *requests_handover(const struct server *s);

/* Whether an earlier server has used this mount. If so, libfuse is now told how it was set up. */
bool requests_resume(struct server *s);
void requests_finish_old(struct server *s);

/* Reads and runs one. Returns false if there was none. */
bool requests_take(struct server *s);

/* In a handler: answers with an errno value, 0 included, or keeps the request for GUARD_WAIT. */
void requests_answer(fuse_req_t req, int verdict);
void requests_park(fuse_req_t req, enum wait_reason why); /* Or fails it, if it may not. */
bool requests_may_park(const struct server *s);

/* In a handler that another thread will answer for: the word for that thread to clear. */
uint32_t *requests_defer(struct server *s);

/*
 * Whether the present request's thread may be in the kernel's second try, which follows an ESTALE
 * from requests_answer at any step of an open. The open itself ends that.
 */
bool requests_retrying(const struct server *s);
void requests_end_retry(struct server *s);

/* What the present request last waited for. */
enum wait_reason requests_waited(const struct server *s);

/* Whether a dead server may have carried out the present request already. */
bool requests_repeated(const struct server *s);

/* Runs those again that wait for this reason, or fails them with an errno value. */
void requests_retry(struct server *s, enum wait_reason why);
void requests_fail(struct server *s, enum wait_reason why, int error);
size_t requests_waiting(const struct server *s, enum wait_reason why);

/* From now on, what would wait for the user fails. */
void requests_stop_waiting(struct server *s);

/*
 * Whether the kernel has yet to drop something of a node, or for 0 of any, and can do so without
 * the user's answer.
 */
bool requests_cache_busy(struct server *s, uint64_t node);
void requests_retry_opens(struct server *s); /* Those whose own file is no longer busy. */
