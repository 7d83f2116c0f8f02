/* How the gate reaches the network: --connect-to and the upstream proxy. */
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
	struct err fault;   /* Why the proxy that the environment names cannot be used, if so. */
};

struct routes {
	struct route *routes;
	size_t route_count;
	struct proxy secure_proxy, plain_proxy;
	struct strv no_proxy;
};

int routes_check_route(const char *value, struct err *e);
int routes_check_proxy(const char *value, struct err *e);

/* Reads the settings and the caller's environment. */
int routes_load(struct routes *o, const struct settings *settings, struct err *e);
void routes_free(struct routes *o);
