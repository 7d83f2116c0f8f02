/*
 * The vault's key, kept for a while in the user's kernel keyring. Rows that contain refuse the
 * keyring's system calls, or run another kernel.
 */
#pragma once

#include "base/js.h"
#include "secrets/secret.h"

int keycache_store(const struct secret *key, int64_t ms, struct err *e);

struct secret *keycache_fetch(void); /* NULL if it is not there, or is another vault's. */

int keycache_forget(struct err *e); /* It is no error if there is nothing to forget. */
