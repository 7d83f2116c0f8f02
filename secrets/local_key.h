/*
 * The local key: one for each user, with no passphrase, in the data directory. It seals the secrets
 * that bellglass must keep in its state directory, so that a copy of that gives none away.
 */
#pragma once

#include "base/js.h"
#include "secrets/secret.h"

enum {
	LOCAL_KEY_HASH_SIZE = 32,
	LOCAL_KEY_MARK_SIZE = 20, /* How much local_key_is_sealed looks at. */
	LOCAL_KEY_OVERHEAD = 68,  /* What sealing adds. */
};

/* Makes the key if there is none. Call it before entering a jail. */
struct secret *local_key_load(struct err *e);

/* Appends the sealed bytes. The same key and bytes always give the same result. */
void local_key_seal(const struct secret *key, const void *bytes, size_t size, struct buf *out);

/* Whether the bytes start as sealed ones do. */
bool local_key_is_sealed(const void *bytes, size_t size);

/* Appends what was sealed. e->code is ENOKEY if another key sealed it, and EBADMSG for damage. */
int local_key_open(const struct secret *key, const void *sealed, size_t size, struct buf *out,
		   struct err *e);

/* A hash that tells nothing of the bytes without the key. Each use has a `purpose` of its own. */
void local_key_hash(const struct secret *key, const char *purpose, const void *bytes, size_t size,
		    unsigned char out[LOCAL_KEY_HASH_SIZE]);
