/*
 * How the gate reaches the network: --connect-to, the upstream proxy and the roots that it trusts.
 */
#pragma once

#include "session/config/settings.h"
#include "session/policy/address.h"

/* An empty host or a zero port matches any in `from`, and is kept as it was in `to`. */
struct route {
	struct endpoint from, to;
};

struct proxy {
	struct endpoint at; /* No host: none. */
	char *credentials;  /* For Basic authentication, encoded. May be NULL. */
	char *fault;        /* Why the proxy that the environment names cannot be used, or NULL. */
};

struct routes {
	struct route *routes;
	size_t route_count, route_room;
	struct proxy secure_proxy, plain_proxy;
	struct strv no_proxy;
	struct buf roots; /* PEM. */
};

int routes_check_route(const char *value, struct err *e);
int routes_check_proxy(const char *value, struct err *e);

/* Reads the settings, the caller's environment and the files that they name. */
int routes_load(struct routes *o, const struct settings *settings, struct err *e);
void routes_free(struct routes *o);

/* Where --connect-to sends a destination. False if no route matches. */
bool routes_redirect(const struct routes *o, const struct endpoint *wanted, struct endpoint *out);

/* The proxy that a destination is reached through, or NULL. */
const struct proxy *routes_proxy(const struct routes *o, const struct endpoint *wanted);
