/* SRV, TXT and MX queries. Those for an allowed name go to the host's own name server. */
#pragma once

#include "session/gate/dns.h"
#include "session/gate/server.h"
#include "session/sockets/bufsock.h"

/* Where a reply goes: to a stream, or else from a datagram socket to an address. */
struct asker {
	struct bufsock *stream;
	int fd;
	union address address;
	socklen_t address_size;
};

/* Sends `local`, the gate's own reply, or later the name server's in its place. */
void records_reply(struct server *s, const struct asker *to, const struct dns_reply *local);

bool records_owed(const struct server *s, const struct bufsock *stream);

/* Gives up the replies to a stream, or with NULL to every datagram. */
void records_cancel(struct server *s, const struct bufsock *stream);
