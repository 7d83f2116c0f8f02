/* The placeholders that the gate knows, and the values that have been approved for them. */
#pragma once

#include "secrets/secret.h"
#include "session/gate/echo.h"
#include "session/gate/messages.h"

struct credential {
	const char *name, *placeholder, *header;
	struct strv also;      /* Further placeholders for the same value. */
	const char *parameter; /* Of the query. NULL for none. */
	bool in_query, in_body, sigv4;
	const char *value; /* NULL while it is not approved. */
	size_t size;
	struct echoes echoes;  /* Of the value. */
	struct echoes retired; /* Of the one that it replaced, which a server may still repeat. */

	struct gate_secret *message; /* These two own the rest. */
	struct secret *secret;
};

struct keyring {
	struct credential *items;
	size_t count, room;
};

/* Takes the message. Pointers into the ring do not outlast it. */
void keyring_put(struct keyring *k, const struct secret *seal_pair, struct gate_secret *m);
const struct credential *keyring_find(const struct keyring *k, const char *name);
