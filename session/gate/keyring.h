/* The placeholders that the gate knows, and the values that have been approved for them. */
#pragma once

#include "session/gate/echo.h"
#include "session/gate/session_keys.h"

struct credential {
	char *name, *placeholder, *header;
	struct strv also; /* Further placeholders for the same value. */
	bool in_query, in_body, sigv4;
	char *value; /* In sodium memory, or NULL while it is not approved. */
	size_t size;
	struct echoes echoes;  /* Of the value. */
	struct echoes retired; /* Of the one that it replaced, which a server may still repeat. */
};

struct keyring {
	struct credential *items;
	size_t count, room;
};

/* Applies a `secret` command. Pointers into the ring do not outlast it. */
void keyring_put(struct keyring *k, const struct session_keys *id, const json_t *command);
const struct credential *keyring_find(const struct keyring *k, const char *name);
void keyring_free(struct keyring *k);
