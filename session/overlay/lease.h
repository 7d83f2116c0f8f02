/*
 * An overlay may be mounted only once, yet several processes can want an ended session's at a time.
 * So bellglass-lower keeps the mount, hands it to whoever connects, and ends with its last lease.
 */
#pragma once

#include "base/err.h"

/* The descriptors that bellglass-lower starts with. Its arguments are those of lease_take. */
enum { LEASE_LISTENER = 3, LEASE_LOCK };

/* The server's one message is a struct err, which is empty if the mount comes with it. */
struct lease {
	int mount;
	int server; /* It becomes readable if the server dies. */
};
#define LEASE_NONE                                                                                 \
	{                                                                                          \
		-1, -1                                                                             \
	}

/* Starts the server if none runs, unless `store` is NULL. Waits for the mount. */
int lease_take(struct lease *l, const char *upper, const char *store, struct err *e);
void lease_drop(struct lease *l);
#define AUTO_LEASE __attribute__((cleanup(lease_drop)))
