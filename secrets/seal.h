/* Sealed boxes: anyone with a public key can close one, and only its pair can open it. */
#pragma once

#include "secrets/secret.h"

/* A key pair is a secret like any other. */
enum { SEAL_PAIR_SIZE = 64 };
struct secret *seal_pair_new(void);

/* Public keys and boxes are base64 text, which the caller frees. */
char *seal_public(const struct secret *pair);
char *seal_close(const char *public_key, const struct secret *contents); /* NULL for a bad key. */
struct secret *seal_open(const struct secret *pair, const char *box);    /* NULL for a bad box. */

/* For the pair's own public key. NULL contents give NULL. */
char *seal_close_for(const struct secret *pair, const struct secret *contents);

char *seal_encode(const void *bytes, size_t size);

/* Decodes base64 text of exactly size bytes. Accepts NULL text. */
bool seal_decode(const char *text, void *bytes, size_t size);
