/*
 * A link carries byte streams between two machines, over a carrier that may fail and be replaced,
 * such as the standard streams of ssh or kubectl. Each side keeps what the other has yet to
 * acknowledge and sends it again on the next carrier, so no byte is lost or doubled. The programs
 * at the ends of a stream see only a pause. A stream that is not read holds up no other.
 *
 * The peer is not trusted: nonsense closes the link, all that it can make this side store is
 * capped, and it opens a stream only if the owner accepts. The carrier must do the authenticating.
 * Nothing blocks but link_pump. The process must ignore SIGPIPE. It needs only libc.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/err.h"

enum {
	LINK_LABEL_MAX = 255,
	LINK_STREAMS_MAX = 1024, /* That each side may have opened. */
	LINK_WINDOW = 1 << 20,   /* The most of one stream that is sent and not yet delivered. */
};

/* Callbacks come only from link_pump, and any may be NULL. All may call link_open. */
struct link_owner {
	/* A carrier is lost after this long with nothing from the peer, which is told to keep it
	 * up. */
	int silence_ms;
	/* The same before the peer's first word on a carrier. 0 waits for ever. */
	int greeting_ms;

	/* The peer opens a stream. Returns this side's descriptor for the link to take, or -1. */
	int (*accept)(void *arg, const char *label);
	/* The peer has answered on a new carrier. */
	void (*joined)(void *arg);
	/*
	 * The carrier has been closed, and the link waits for another. why->code is EPIPE or
	 * ETIMEDOUT. It may call link_carry or link_free.
	 */
	void (*lost)(void *arg, const struct err *why);
	/*
	 * Once, when the link is over and its streams are closed. It may call link_free. why->code
	 * is 0 after either side's link_end, ESTALE if the peer is not the one that this link began
	 * with, EPROTONOSUPPORT for another version, and else EPROTO.
	 */
	void (*closed)(void *arg, const struct err *why);
};

/* Both sides are alike. It has no carrier yet, but streams may be opened. Keeps `owner`. */
struct link *link_new(const struct link_owner *owner, void *arg, struct err *e);

/* Closes the carrier and the streams, with no callback and no word to the peer. Accepts NULL. */
void link_free(struct link *l);

/*
 * Takes a new carrier, in place of any other. `out` is -1 if `in` is a socket for both ways. Up to
 * 64 KiB may come before the peer's greeting, such as a login script's output, and are skipped.
 */
void link_carry(struct link *l, int in, int out);

/* Whether the peer has answered on the present carrier. */
bool link_is_joined(const struct link *l);

/*
 * Opens a stream, and takes fd: a socket, a terminal or one end of a pipe, never a regular file.
 * It is made non-blocking. Each direction ends by itself, as with shutdown. If the peer refuses, or
 * there are too many, fd is closed. Streams are accepted in the order that they were opened.
 */
void link_open(struct link *l, const char *label, int fd);

/* The same with a new pair of sockets. Returns the other one, which blocks, or -1 and errno. */
int link_connect(struct link *l, const char *label);

/* How many streams are open, and how many bytes the peer has yet to acknowledge. */
size_t link_streams(const struct link *l);
size_t link_backlog(const struct link *l);

/*
 * Closes the streams and ends the link. The peer still delivers what had been read from them.
 * `closed` follows when it has acknowledged that, so pump on, with a deadline.
 */
void link_end(struct link *l);

/* It is readable whenever link_pump(l, 0) has work, timers included. */
int link_fd(const struct link *l);

/* Waits for work once (-1: for ever), and does it. Returns -1 on timeout and once closed. */
int link_pump(struct link *l, int timeout_ms);
