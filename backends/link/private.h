/* What link.c, which frames, shares with stream.c, which carries descriptors' bytes in frames. */
#pragma once

#include <sys/queue.h>

#include "backends/link/link.h"

enum { QUEUE_FDS = 64 };

struct fd_queue {
	int fds[QUEUE_FDS];
	size_t count;
};

/* A descriptor in the link's epoll set. */
struct watched {
	int fd;
	uint32_t events;
};

struct link {
	int epoll;
	struct watched in, out;
	bool passes, hushed;
	int broken; /* An errno value. */
	struct buf received, unsent;
	struct fd_queue fds_in, fds_out;
	link_handler *handler;
	link_sifter *sift;
	void *arg;

	LIST_HEAD(, stream) streams;
	uint32_t stream_count, last_stream;
};

/* The epoll key is a stream's id, or 0 for the link's own descriptors. */
void link_watch(struct link *link, struct watched *w, uint32_t events, uint32_t key);
void link_frame(struct link *link, enum frame_type type, uint32_t id, const void *body,
		size_t size);

/* Takes fd. Called after the frame that names the stream has been queued. */
void link_stream_offer(struct link *link, uint32_t id, int fd);

/* Returns the socket that stands for the peer's descriptor, or -1. */
int link_stream_accept(struct link *link, uint32_t id);

void link_stream_ready(struct link *link, uint32_t id);
void link_stream_frame(struct link *link, struct frame *frame);
void link_stream_close_all(struct link *link);
