/*
 * A channel carries messages, calls and their replies between two of bellglass's processes, in
 * order. Over a Unix socket it passes descriptors as they are. Over any other byte stream, each
 * becomes a flow-controlled stream within the channel, and the receiver gets a socket in its place.
 *
 * Nothing blocks but channel_pump and channel_flush. The peer is not trusted: nonsense closes the
 * channel, and so does a peer that stops reading. A callback may free the channel, and none is
 * called from within a function that sends. It needs only libc, but for channel_attach.
 */
#pragma once

#include "base/err.h"
#include "base/ipc/message.h"

enum { CHANNEL_FRAME_MAX = 16 << 20 };

struct event_base;

/* The body is lent. To keep it, mem_take(&m->body), and message_free it later. */
struct handler {
	layout_fn *layout;
	void (*run)(void *arg, struct message *m);
};

struct channel_owner {
	const struct handler *handlers; /* Ends with a NULL layout. May be NULL. */
	/* Once, after which open calls fail. why->code is EPIPE at the end, and else EPROTO. */
	void (*closed)(void *arg, const struct err *why);
	void (*drained)(void *arg); /* A backlog has been written. May be NULL. */
	void (*heard)(void *arg);   /* The peer has sent something. May be NULL. */
};

/* Takes a Unix stream socket. */
struct channel *channel_new(int sock, const struct channel_owner *owner, void *arg);

/*
 * Takes the two ends of a byte stream. Only one side may send descriptors, and the process must
 * ignore SIGPIPE.
 */
struct channel *channel_over(int in, int out, const struct channel_owner *owner, void *arg);

/* For a peer that has little to say: more bytes than this in all, or a descriptor, is nonsense. */
void channel_limit(struct channel *c, size_t bytes);

/* Hangs up without calling `closed`. The calls that are open fail when it is next pumped. */
void channel_close(struct channel *c);

/* Fails the calls that are open. Accepts NULL. */
void channel_free(struct channel *c);

/* Has an event loop do the channel's work from now on. */
void channel_attach(struct channel *c, struct event_base *loop);
void channel_detach(struct channel *c);

/* Without one: the descriptor is readable whenever channel_pump(c, 0) has work. */
int channel_fd(const struct channel *c);

/* Waits for work once, and does it. Returns -1 on timeout, and once the channel is closed. */
int channel_pump(struct channel *c, int timeout_ms);

/* Waits until the backlog is written, and reads nothing. Returns -1 on timeout or when closed. */
int channel_flush(struct channel *c, int timeout_ms);

/* Bytes that the peer has yet to take. */
size_t channel_backlog(const struct channel *c);
bool channel_has_input(const struct channel *c);

void channel_send(struct channel *c, struct message m);

/* While corked, what is sent joins the backlog, so that many small messages take one write. */
void channel_cork(struct channel *c, bool corked);

/*
 * Called once for each call, with the reply (lent, as to a handler) or else with why there is
 * none. why->code is the peer's own if it refused, ETIMEDOUT, EPIPE, or ECANCELED by channel_free.
 */
typedef void channel_done(void *arg, struct message *reply, const struct err *why);

/* A timeout of -1 is none. */
void channel_call(struct channel *c, struct message m, layout_fn *reply, int timeout_ms,
		  channel_done *done, void *arg);

/* Drops the calls that were made with arg, without a callback. */
void channel_forget(struct channel *c, const void *arg);
bool channel_has_calls(const struct channel *c);

/* Answer a message's `call`, at once or later. */
void channel_reply(struct channel *c, uint32_t call, struct message m);
void channel_refuse(struct channel *c, uint32_t call, const struct err *e);

LAYOUT_EMPTY(done)                    /* A reply with nothing in it. */
LAYOUT(err, FIELD(code), FIELD(text)) /* What a refusal carries. */

/* The peer's channel answers a ping by itself, with a pong. A pong may also be sent unasked. */
void channel_ping(struct channel *c);
void channel_pong(struct channel *c);

/* Carries on over another byte stream, which it takes. What was under way is dropped. */
void channel_move(struct channel *c, int in, int out);
