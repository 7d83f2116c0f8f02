/* The supervisor's end of the channel to the guest init. */
#pragma once

#include "backends/guest/messages.h"
#include "backends/sandbox/backend.h"

enum { GUEST_CHANNEL_PATIENCE_MS = 20000 };

struct guest_channel {
	struct channel *channel;
	bool replaced; /* The guest is a restored one that has yet to rejoin. */
	bool away;     /* The row's last settle got no answer, which may yet come. */
	bool hushed, broken;
	struct err why;      /* It broke. */
	struct err eviction; /* Has a text if the guest lost its place, and another may do. */
};

/*
 * Takes the two ends of a byte stream to `bellglass-init stream`; for one socket, out is a
 * duplicate. Called again, it moves to a restored guest. With an `out` of -1, it takes a Unix
 * socket to `bellglass-init socket` on this kernel, which passes descriptors.
 */
void guest_channel_attach(struct sandbox *box, int in, int out);

/* Makes the channel before there is a guest, for a restored one to be attached to. */
int guest_channel_expect(struct sandbox *box, struct err *e);
void guest_channel_free(struct guest_channel *guest); /* Accepts NULL. */

/* As channel_await, for the start and for a change of state. */
void *guest_channel_await(struct sandbox *box, struct message m, layout_fn *reply, int timeout_ms,
			  struct err *e);

/* Puts the channel's error in the sandbox's terms. Returns -1. */
int guest_channel_explain(const struct sandbox *box, int timeout_ms, struct err *e);

/* Gives the sandbox up. The session hears of it, and why, from the loop. */
void guest_channel_fail(struct sandbox *box, const struct err *why);

/* Silences the guest so that it can be saved. */
int guest_channel_hush(struct sandbox *box, struct err *e);

/* Stops reading, so that the end of the guest's process is not taken for the sandbox's. */
void guest_channel_detach(struct sandbox *box);

/* Undoes both of those. */
void guest_channel_wake(struct sandbox *box);
