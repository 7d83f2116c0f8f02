/* Interfaces, addresses and routes in the caller's network namespace. Addresses are text. */
#pragma once

#include <stddef.h>

#include "base/err.h"

/* Sends messages to the kernel, and returns the first error among its answers as an errno, or 0. */
int netlink_tell(int sock, const void *messages, size_t size);

int netlink_up(const char *interface, struct err *e);
int netlink_address(const char *interface, const char *address, unsigned char prefix,
		    struct err *e);

/* Default routes: to this namespace itself, from `source` unless it is NULL; and to a router. */
int netlink_route_here(int family, const char *source, struct err *e);
int netlink_route_via(const char *interface, const char *router, struct err *e);

/* A veth pair, whose second end is made in the network namespace `there`. */
int netlink_veth(const char *ours, const char *theirs, int there, struct err *e);
