/* The keys that every gate process of one session shares with its supervisor. */
#pragma once

#include <sodium.h>

#include "base/js.h"

struct session_keys {
	unsigned char ca_key[32]; /* A P-256 scalar. */
	unsigned char seal_public[crypto_box_PUBLICKEYBYTES];
	unsigned char seal_secret[crypto_box_SECRETKEYBYTES];
};

struct session_keys *session_keys_new(struct err *e); /* For sodium_free. */

/* As gate_seal and gate_unseal. */
json_t *session_keys_seal(const struct session_keys *id, const void *value, size_t size);
char *session_keys_unseal(const struct session_keys *id, const json_t *sealed, size_t *size);
