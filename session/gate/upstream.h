/* A connection's far end: resolve, check, dial what was checked, cross the proxy, verify TLS. */
#pragma once

#include "session/gate/server.h"

struct connection;

enum upstream_state {
	UPSTREAM_IDLE,
	UPSTREAM_RESOLVING,
	UPSTREAM_ASKING,
	UPSTREAM_DIALLING,
	UPSTREAM_TUNNELLING,
	UPSTREAM_SECURING,
	UPSTREAM_READY,
	UPSTREAM_FAILED,
};

struct upstream {
	/* The owner sets these, which hold for every dial. */
	struct endpoint alias;
	bool secure;
	unsigned alpn;

	enum upstream_state state;
	struct bufsock *socket;
	int status; /* For the client, once it has failed. */
	char *failure;

	const struct proxy *proxy;
	bool chosen;     /* The user gave this address, so it is not checked. */
	bool had_bundle; /* When this handshake began. */
	struct resolution *resolution;
	size_t next;
	struct question question;
	struct dial *dial;
	struct event *deadline;
	int64_t sent, received; /* On earlier sockets. */
};

/* Goes as far as it can. From UPSTREAM_IDLE, that begins a dial. */
enum upstream_state upstream_step(struct connection *c);

/* Back to UPSTREAM_IDLE, with a reset if abrupt. */
void upstream_drop(struct connection *c, bool abrupt);

void upstream_totals(const struct upstream *u, int64_t *sent, int64_t *received);
