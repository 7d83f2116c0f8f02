/*
 * JSON objects, one a line, over a Unix stream socket. A message that carries descriptors has a
 * member "fds" with their count. Sending never blocks. The peer is not trusted: a line that is too
 * long or no object closes the channel, and so does a peer that stops reading.
 */
#pragma once

#include "base/js.h"

enum { CHANNEL_FDS = 8, CHANNEL_LINE_MAX = 16 << 20, CHANNEL_BACKLOG_MAX = 64 << 20 };

struct event_base;

/* Lent to the handler: json_incref the body or fd_take a descriptor to keep it. Unused are -1. */
struct message {
	json_t *body;
	int fds[CHANNEL_FDS];
};

/* Any handler may free the channel. */
struct channel_handlers {
	void (*message)(void *arg, struct message *m);
	void (*closed)(void *arg);  /* Once, and never from within channel_send. */
	void (*drained)(void *arg); /* A backlog has been written. May be NULL. */
};

/* Takes sock. With a NULL loop, the owner calls channel_pump instead. */
struct channel *channel_new(struct event_base *loop, int sock, const struct channel_handlers *on,
			    void *arg);

/* Take the reference to body, and copies of the descriptors. Do nothing once closed. */
void channel_send(struct channel *c, json_t *body);
void channel_send_fds(struct channel *c, json_t *body, const int *fds, size_t count);

/* Bytes that the peer has yet to take. */
size_t channel_backlog(const struct channel *c);

/* Waits for the socket once and runs the handlers. Returns -1 on timeout or when closed. */
int channel_pump(struct channel *c, int timeout_ms);

/* Waits until the backlog is written, reading nothing. Returns -1 on timeout or when closed. */
int channel_flush(struct channel *c, int timeout_ms);

void channel_free(struct channel *c); /* Accepts NULL. */

void message_init(struct message *m);
void message_free(struct message *m);
