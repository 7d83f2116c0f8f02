/*
 * A buffered stream socket, with or without TLS. It calls nobody: whatever happens, it activates
 * its owner's event. The owner then looks at its state, takes from `in`, adds to `out`, and calls
 * wire_sync. Reading stops while `in` is full, which is all the back-pressure there is.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <openssl/bio.h>
#include <stdbool.h>
#include <stdint.h>

enum { WIRE_FULL = 64 << 10 };

struct wire {
	struct evbuffer *in, *out;
	bool ended;           /* Nothing more will be added to `in`. */
	bool broken;          /* And not because the peer had finished. */
	bool deaf;            /* The peer takes no more, so `out` is thrown away. */
	bool finished;        /* Everything is written, and the sending half is closed. */
	int64_t taken, given; /* Bytes on the socket. */
	SSL *ssl;
	unsigned long tls_error;

	int fd;
	bool finishing, streaming;
	struct evbuffer *sealed_in, *sealed_out;
	struct event *readable, *writable, *owner;
};

struct wire *wire_new(int fd, struct event *owner); /* Takes fd, which is non-blocking. */
void wire_free(struct wire *w);                     /* Accepts NULL. */
void wire_reset(struct wire *w);                    /* The same, but the peer sees an error. */

/* How TLS reads and writes a wire. One serves them all, and is the caller's to free. */
BIO_METHOD *wire_method(void);

/* Takes ssl and speaks TLS from here on. What is waiting in `in` is its start. */
void wire_secure(struct wire *w, SSL *ssl, const BIO_METHOD *method);

void wire_sync(struct wire *w);

/* Closes the sending half once `out` is written. */
void wire_finish(struct wire *w);

/* Whether enough is waiting to be written that the owner should add no more. */
bool wire_full(const struct wire *w);

/* Whether the peer has hung up, even if unread bytes stand before that news. */
bool wire_abandoned(const struct wire *w);

/* Moves what `to` has room for, and then a clean end. */
void wire_pass(struct wire *from, struct wire *to);

/* Whether a relay has nothing left to do. If either is then broken, reset the other. */
bool wire_spent(const struct wire *a, const struct wire *b);

/* Has the loop run an event's callback soon. */
void wire_wake(struct event *owner);

/* An evbuffer, or an abort for lack of memory. */
struct evbuffer *wire_buffer(void);
void wire_discard(struct evbuffer *b);
