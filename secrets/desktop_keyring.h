/*
 * The vault's key in the desktop's keyring: the Secret Service, reached through secret-tool. Each
 * call waits for that program. Without it or a session bus, there is no keyring.
 */
#pragma once

#include "secrets/secret.h"

void desktop_keyring_store(const struct secret *key);

struct secret *desktop_keyring_fetch(void); /* NULL if it is not there, or is another vault's. */

int desktop_keyring_forget(struct err *e); /* It is no error if there is nothing to forget. */
