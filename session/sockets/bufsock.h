/*
 * A buffered stream socket, with or without TLS. It calls nobody: whatever happens, it activates
 * its owner's event. The owner then looks at its state, takes from `in`, adds to `out`, and calls
 * bufsock_sync. Reading stops while `in` is full, which is all the back-pressure there is.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

enum { BUFSOCK_FULL = 64 << 10 };

struct bufsock {
	struct evbuffer *in, *out;
	bool ended;     /* Nothing more will be added to `in`. */
	bool broken;    /* And not because the peer had finished. */
	bool deaf;      /* The peer takes no more, so `out` is thrown away. */
	bool finishing; /* The owner sets it to close the sending half once `out` is written. */
	bool finished;  /* Everything is written, and the sending half is closed. */
	int64_t taken, given;                /* Bytes on the socket. */
	const struct bufsock_cipher *cipher; /* NULL without TLS. */
	struct ssl_st *ssl;                  /* The cipher's own, as is its error. */
	unsigned long tls_error;

	int fd;
	bool streaming;
	struct bufsock *onward; /* If it is spliced to another, through `pipe`. */
	const int *pipe;
	struct evbuffer *sealed_in, *sealed_out;
	struct event *readable, *writable, *owner;
};

struct bufsock *bufsock_new(int fd, struct event *owner); /* Takes fd, which is non-blocking. */
void bufsock_free(struct bufsock *w);                     /* Accepts NULL. */
void bufsock_reset(struct bufsock *w); /* The same, but the peer sees an error. */

/* TLS comes as a table, so that a program that needs none loads no OpenSSL. */
struct bufsock_cipher {
	void (*decrypt)(struct bufsock *w); /* From sealed_in to in. */
	void (*encrypt)(struct bufsock *w); /* From out to sealed_out. */
	void (*release)(struct bufsock *w);
};

/* Speaks TLS from here on. What is waiting in `in` is its start. */
void bufsock_secure(struct bufsock *w, const struct bufsock_cipher *cipher);

void bufsock_sync(struct bufsock *w);

/* Whether enough is waiting to be written that the owner should add no more. */
bool bufsock_full(const struct bufsock *w);

/* Whether the peer has hung up, even if unread bytes stand before that news. */
bool bufsock_abandoned(const struct bufsock *w);

/* Moves what `to` has room for, and then a clean end. */
void bufsock_pass(struct bufsock *from, struct bufsock *to);

/*
 * Lets a busy stream between two sockets without TLS go through the kernel alone. They must be
 * freed together. The pipe is empty between calls, so one serves all. The process must ignore
 * SIGPIPE.
 */
void bufsock_splice(struct bufsock *a, struct bufsock *b, const int pipe[2]);
int bufsock_pipe(int pipe[2]); /* Makes one for it. */

/* Whether a relay has nothing left to do. If either is then broken, reset the other. */
bool bufsock_spent(const struct bufsock *a, const struct bufsock *b);

/* Has the loop run an event's callback soon. */
void bufsock_wake(struct event *owner);

/* An evbuffer, or an abort for lack of memory. */
struct evbuffer *bufsock_buffer(void);
void bufsock_discard(struct evbuffer *b);
