#include "backends/net/socket_address.h"

#include <string.h>

#include "base/fd.h"

bool endpoint_of(const struct sockaddr *address, struct endpoint *out)
{
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;

	if (address && address->sa_family == AF_INET) {
		memcpy(&v4, address, sizeof v4);
		*out = (struct endpoint){ .port = ntohs(v4.sin_port) };
		out->address.s6_addr16[5] = 0xffff;
		out->address.s6_addr32[3] = v4.sin_addr.s_addr;
		return true;
	}
	if (address && address->sa_family == AF_INET6) {
		memcpy(&v6, address, sizeof v6);
		*out = (struct endpoint){ v6.sin6_addr, ntohs(v6.sin6_port) };
		return true;
	}
	return false;
}

bool endpoint_same(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

bool endpoint_loopback(const struct endpoint *at)
{
	if (IN6_IS_ADDR_V4MAPPED(&at->address))
		return at->address.s6_addr[12] == IN_LOOPBACKNET || !at->address.s6_addr32[3];
	return IN6_IS_ADDR_LOOPBACK(&at->address) || IN6_IS_ADDR_UNSPECIFIED(&at->address);
}

int endpoint_listen(uint16_t *port)
{
	AUTO_FD int sock = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_in at = { .sin_family = AF_INET,
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof at;

	if (sock < 0 || bind(sock, (struct sockaddr *)&at, size) < 0 ||
	    listen(sock, SOMAXCONN) < 0 || getsockname(sock, (struct sockaddr *)&at, &size) < 0)
		return -1;
	*port = ntohs(at.sin_port);
	return fd_take(&sock);
}
