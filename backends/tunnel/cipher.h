/*
 * Encrypts and authenticates one carrier of a pod's link. The carrier ends in a process that has
 * the agent's uid, so the agent could read it, write to it or stand in for it. With this, the most
 * that it can do is break it.
 *
 * The pod sends CIPHER_MAGIC and a nonce. The host answers with a nonce and the session's key, or
 * with zeros in its place once the pod has shown that it has the key. That is before there is an
 * agent. Each frame is then its size (2 bytes) and that many bytes of ChaCha20-Poly1305, under a
 * key for this carrier and direction. Its first plain byte says whether the rest is deflated. Only
 * the host deflates, and it inflates nothing. Nothing blocks.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define CIPHER_MAGIC "bgpod 1\n"

enum { CIPHER_KEY_SIZE = 32, CIPHER_FDS = 3 };
enum cipher_side { CIPHER_HOST, CIPHER_POD };

/* It lasts from one carrier to the next. The host fills in the bytes; the pod's start as zero. */
struct cipher_key {
	uint8_t bytes[CIPHER_KEY_SIZE];
	bool shared; /* The other side has shown that it has them. */
};

/* Takes the carrier, and borrows the key. `first` is sent as it is before all else, or is NULL. */
struct cipher *cipher_new(enum cipher_side side, struct cipher_key *key, int in, int out,
			  const struct buf *first, struct err *e);
void cipher_free(struct cipher *c); /* Accepts NULL. */

/* Hands over the socket at which the plain bytes come and go. */
int cipher_take_plain(struct cipher *c);

/* Whether a frame has come that only a holder of the key could have made for this carrier. */
bool cipher_is_proven(const struct cipher *c);

/* What to poll for. Call cipher_work if any of it comes, which is false once the carrier is over.
 */
void cipher_poll(const struct cipher *c, struct pollfd fds[CIPHER_FDS]);
bool cipher_work(struct cipher *c);
