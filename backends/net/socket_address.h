/* IPv4 and IPv6 socket addresses, taken apart. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

/* IPv4 addresses are in their IPv4-mapped form. */
struct endpoint {
	struct in6_addr address;
	uint16_t port;
};

/* False for NULL and for other families. */
bool endpoint_of(const struct sockaddr *address, struct endpoint *out);
bool endpoint_same(const struct endpoint *a, const struct endpoint *b);

/* Whether connecting to it stays on the machine: loopback, or the unspecified address. */
bool endpoint_loopback(const struct endpoint *at);

/* A listener on a free port of the IPv4 loopback, or -1 with errno. */
int endpoint_listen(uint16_t *port);
