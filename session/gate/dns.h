/* DNS queries and their local answers. No byte of a query is passed on but a checked name. */
#pragma once

#include "base/buf.h"
#include "session/gate/synthetic.h"

enum { DNS_REPLY_MAX = 512, DNS_UPSTREAM_MAX = 4096 };

struct dns_reply {
	uint8_t bytes[DNS_REPLY_MAX];
	size_t size;
	char name[HOST_SIZE]; /* What was asked for, with ? for odd bytes. Empty if unreadable. */
	char record[12];      /* "A", "TXT", "TYPE99". */
	uint16_t type;
	char owner[HOST_SIZE]; /* If a name server may be asked: the host that must be allowed. */
};

/* False if the bytes deserve no reply. Without ipv6, an AAAA query gets an empty answer. */
bool dns_answer(struct synthetic *names, bool ipv6, const uint8_t *query, size_t size,
		struct dns_reply *out);

/* Appends the query that asks a name server what `local` has answered with nothing. */
void dns_query(const struct dns_reply *local, uint16_t id, struct buf *out);

/* Makes its response the client's reply, of at most `room` bytes. Returns that size, or 0. */
size_t dns_relay(const struct dns_reply *local, uint16_t id, uint8_t *response, size_t size,
		 size_t room);

void dns_fail(struct dns_reply *local); /* Makes it say that the name server failed. */
