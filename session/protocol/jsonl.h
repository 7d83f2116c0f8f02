/*
 * JSON objects, one a line, over a Unix stream socket. A message that carries descriptors has a
 * member "fds" with their count. Sending never blocks. The peer is not trusted: a line that is too
 * long or no object closes the channel, and so does a peer that stops reading.
 */
#pragma once

#include "base/js.h"

enum { JSONL_FDS = 8, JSONL_LINE_MAX = 16 << 20, JSONL_BACKLOG_MAX = 64 << 20 };

struct event_base;

/* Lent to the handler: json_incref the body or fd_take a descriptor to keep it. Unused are -1. */
struct jsonl_message {
	json_t *body;
	int fds[JSONL_FDS];
};

/* Any handler may free the channel. */
struct jsonl_handlers {
	void (*message)(void *arg, struct jsonl_message *m);
	void (*closed)(void *arg);  /* Once, and never from within jsonl_send. */
	void (*drained)(void *arg); /* A backlog has been written. May be NULL. */
};

/* Takes sock. With a NULL loop, the owner calls jsonl_pump instead. */
struct jsonl *jsonl_new(struct event_base *loop, int sock, const struct jsonl_handlers *on,
			void *arg);

/* Take the reference to body, and copies of the descriptors. Do nothing once closed. */
void jsonl_send(struct jsonl *c, json_t *body);
void jsonl_send_fds(struct jsonl *c, json_t *body, const int *fds, size_t count);

/* With a loop: stops reading after the lines that have been read, or goes on. */
void jsonl_pause(struct jsonl *c, bool paused);

int jsonl_socket(const struct jsonl *c); /* Lent. */

/* Bytes that the peer has yet to take. */
size_t jsonl_backlog(const struct jsonl *c);

/* Waits for the socket once and runs the handlers. Returns -1 on timeout or when closed. */
int jsonl_pump(struct jsonl *c, int timeout_ms);

/* Waits until the backlog is written, reading nothing. Returns -1 on timeout or when closed. */
int jsonl_flush(struct jsonl *c, int timeout_ms);

void jsonl_free(struct jsonl *c); /* Accepts NULL. */

void jsonl_message_init(struct jsonl_message *m);
void jsonl_message_free(struct jsonl_message *m);
