/*
 * What the files of a channel share. A frame is its kind (1 byte), a count of descriptors (1), an
 * id (4), its body's size (4) and that body.
 */
#pragma once

#include <sys/queue.h>

#include "base/ipc/channel.h"
#include "base/ipc/flow.h"

enum frame_kind {
	/* The id is a stream's. */
	FRAME_DATA = 1,
	FRAME_CREDIT, /* How many bytes have been delivered. */
	FRAME_END,    /* The sender has no more data. */
	FRAME_STOP,   /* The sender can deliver no more. */
	/* The id is a call's, or 0. Over a byte stream, the first new stream's id leads the body.
	 */
	FRAME_MESSAGE,
	FRAME_REPLY,
	FRAME_PING,
	FRAME_PONG,
};

enum { QUEUE_FDS = 128 };

struct frame {
	enum frame_kind kind;
	uint32_t id;
	struct reader body;
	struct message_fds fds;
};

struct fd_queue {
	int fds[QUEUE_FDS];
	size_t count;
};

/* A descriptor's key in the channel's epoll set is a stream's id, or one of these. */
enum { KEY_PEER = 0, KEY_TIMER = -1 };

struct channel {
	const struct channel_owner *owner;
	void *arg;
	int epoll;
	struct watched in, out; /* For a socket, out.fd is -1. */
	struct watched timer;   /* For the next deadline, and to be told of a failure to send. */
	struct buf received, unsent;
	size_t taken, sent; /* How much of those is done with. */
	struct fd_queue fds_in, fds_out;
	struct err broken;   /* Its code is not 0 if so. */
	size_t limit, heard; /* Bytes from the peer. A limit of 0 is none. */
	bool closed, corked, freed;
	int64_t busy_until; /* For jailed_busy. */
	unsigned depth;     /* Of calls that have yet to return. The last one frees. */

	void *event; /* From channel_attach. */
	void (*detach)(void *event);

	LIST_HEAD(, open_call) calls;
	uint32_t last_call;

	struct flows streams;
	uint32_t stream_count, last_stream;
	bool paused;
	size_t (*filter)(void *arg, uint32_t stream, char *bytes, size_t size);
};

void channel_watch(struct channel *c, struct watched *w, uint32_t events, uint32_t key);
void channel_break(struct channel *c, int code, const char *why);

/* Has channel_pump look at the calls at this clock_ms time, or never for INT64_MAX. */
void channel_wake_at(struct channel *c, int64_t deadline);
void channel_frame(struct channel *c, enum frame_kind kind, uint32_t id, const void *body,
		   size_t size);
void channel_message(struct channel *c, enum frame_kind kind, uint32_t id, struct message m);

/* A message or a reply has come. */
void calls_frame(struct channel *c, struct frame *frame);
void calls_expire(struct channel *c);
void calls_fail(struct channel *c, const struct err *why);

/* Takes fd. Called after the frame that names the stream has been queued. */
void stream_offer(struct channel *c, uint32_t id, int fd);

/* Returns the socket that stands for the peer's descriptor, or -1. */
int stream_accept(struct channel *c, uint32_t id);
void stream_ready(struct channel *c, uint32_t id);
void stream_frame(struct channel *c, struct frame *frame);
void stream_close_all(struct channel *c);
