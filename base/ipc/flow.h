/*
 * This side's end of a stream: a descriptor whose bytes go to a peer, and which gets the peer's.
 * Channels and links both have such streams. Each has its own frames, window and credit.
 */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "base/ipc/byte_queue.h"

/* A descriptor in an epoll set. */
struct watched {
	int fd;
	uint32_t events;
};

enum flow_news {
	FLOW_DATA,
	FLOW_CREDIT, /* How many more bytes have been delivered (4). */
	FLOW_END,    /* The sender has no more data. */
	FLOW_STOP,   /* The sender can deliver no more. */
};

struct flow {
	LIST_ENTRY(flow) entry;
	uint32_t id;
	struct watched local;

	/* Sends a frame about it to the peer. */
	void (*tell)(const struct flow *f, enum flow_news news, const void *body, size_t size);
	void *owner;

	bool reading; /* From the descriptor, for the peer. */
	uint64_t sent, delivered;

	bool writing, ending; /* To the descriptor; the peer has ended, but bytes are pending. */
	struct byte_queue pending;
};
LIST_HEAD(flows, flow);

struct flow *flow_find(const struct flows *all, uint32_t id); /* Or NULL. */

/*
 * Lists a flow that has its id, descriptor, tell and owner, and ends a direction that the
 * descriptor lacks. It is the first member of what flow_free frees, once it has left the epoll set.
 */
void flow_start(struct flows *all, struct flow *f);
void flow_free(struct flow *f);

/* How much it may read next. */
size_t flow_room(const struct flow *f, size_t window, size_t chunk);
void flow_read(struct flow *f, void *chunk, size_t room);

/* Both return how much the descriptor took. The second writes from what is pending. */
size_t flow_write(struct flow *f, const void *bytes, size_t size);
size_t flow_flush(struct flow *f);
void flow_credit(const struct flow *f, size_t size);

void flow_stop_reading(struct flow *f);
void flow_stop_writing(struct flow *f);
void flow_take_stop(struct flow *f);

/* Passes the peer's end on once nothing is pending. Returns whether both directions have ended. */
bool flow_is_over(struct flow *f);
uint32_t flow_events(const struct flow *f, size_t room); /* For epoll. */
