/* DNS queries and their local answers. Nothing is ever forwarded. */
#pragma once

#include "session/gate/synthetic.h"

enum { DNS_REPLY_MAX = 512 };

struct dns_reply {
	uint8_t bytes[DNS_REPLY_MAX];
	size_t size;
	char name[HOST_SIZE]; /* What was asked for, with ? for odd bytes. Empty if unreadable. */
	char record[12];      /* "A", "TXT", "TYPE99". */
};

/* False if the bytes deserve no reply. Without ipv6, an AAAA query gets an empty answer. */
bool dns_answer(struct synthetic *names, bool ipv6, const uint8_t *query, size_t size,
		struct dns_reply *out);
