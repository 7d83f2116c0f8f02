/* Names to addresses on the host, by /etc/hosts and /etc/resolv.conf as they are at the time. */
#pragma once

#include <event2/event.h>

#include "base/file_stamp.h"
#include "session/sockets/dial.h"

struct resolver {
	struct event_base *loop;
	struct resolver_config *config;
	struct file_stamp seen[2];
	unsigned failures; /* Of resolver_server's choices. Each moves on to the next server. */
};

struct resolution {
	bool done;
	const char *error; /* NULL if there are addresses. */
	union address addresses[RESOLVED_MAX];
	size_t count;

	struct event *owner;
	struct resolver_config *config;
};

/* Wakes owner when it is done. A literal address is done at once. */
struct resolution *resolver_start(struct resolver *r, const struct endpoint *name,
				  struct event *owner);
void resolution_free(struct resolution *job); /* At any time. Accepts NULL. */

/* One of the name servers. False if there is none. */
bool resolver_server(struct resolver *r, union address *out);
