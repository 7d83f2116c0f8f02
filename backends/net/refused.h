/* Notices of refused datagrams, from the kernel's packet log. listener_refused reads them. */
#pragma once

#include <stdint.h>

#include "backends/net/listener.h"
#include "base/err.h"

/* A non-blocking socket that gets the packets logged to a group. */
int refused_open(uint16_t group, struct err *e);

/* The ends of the UDP datagram whose IP header this is. */
bool refused_parse(const void *packet, size_t size, struct sockaddr_storage *from,
		   struct sockaddr_storage *to);
