/* IP addresses and host names. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/socket.h>

enum { HOST_SIZE = 256 };

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

struct endpoint {
	char host[HOST_SIZE];
	int port;
};

/* Reads a literal address, without brackets. An IPv4-mapped one becomes IPv4. */
bool address_parse(const char *text, int port, union address *out);
void address_unmap(union address *a);
struct address_text address_show(const union address *a);
struct endpoint address_as_endpoint(const union address *a);
int address_port(const union address *a);
socklen_t address_size(const union address *a);
bool address_is_literal(const char *host); /* An address, and not a name. */
bool address_is_loopback(const union address *a);
bool address_names_loopback(const char *host); /* "localhost", or such an address. */

/* Whether a lies in "10.0.0.0/8" or "fc00::/7", or is that single address. */
bool address_within(const union address *a, const char *range);

/* Which kind of private address this is ("loopback", "link-local"...), or NULL for a public one. */
const char *address_private(const union address *given);

/* Writes a name in lower case without its last dot, or an address in its usual form. */
bool address_host(const char *text, size_t size, char out[HOST_SIZE]);

/* Reads HOST, HOST:PORT or [ADDRESS]:PORT. Without a port, out->port is 0. */
bool address_endpoint(const char *text, size_t size, struct endpoint *out);
