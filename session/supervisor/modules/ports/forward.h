/* One forwarded port, with its connections. Bytes are copied and never parsed. */
#pragma once

#include <sys/queue.h>

#include "session/supervisor/core/session.h"

enum forward_kind {
	FORWARD_PUBLISH,   /* From the host's loopback into the sandbox. */
	FORWARD_HOST_PORT, /* From the sandbox's loopback out to the host's. */
	FORWARD_REMOTE,    /* Published by a client, which listens on another machine. */
};

struct forward;

/* f is NULL after a failure. */
typedef void forward_done(void *arg, const struct forward *f, const struct err *why);

struct forward {
	enum forward_kind kind;
	unsigned short host_port, port;
	bool open;          /* False while the sandbox has yet to listen. */
	forward_done *done; /* Who waits for that. */
	void *arg;

	struct session *session;
	struct event *listeners[2];
	struct event *resume;
	size_t *bridge_count;
	bool warned;
	bool told_of_stranger;
	LIST_HEAD(, bridge) bridges;
	TAILQ_ENTRY(forward) all;
};

/* To publish on any free port, give a host_port of 0. All forwards share *bridge_count. */
struct forward *forward_open(struct session *s, size_t *bridge_count, enum forward_kind kind,
			     unsigned short host_port, unsigned short port, struct err *e);

/* A listener that is the sandbox's or a client's brings its connections here. */
void forward_accepted(void *arg, int sock);

/* Ends its connections too. */
void forward_close(struct forward *f);

const char *forward_name(enum forward_kind kind); /* "publish", "host-port" */
