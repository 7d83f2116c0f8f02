/* Getting the vault's key. */
#pragma once

#include "secrets/vault.h"

enum { UNLOCK_KEEP_IN_DESKTOP = -1 }; /* As keep_ms: in the desktop's keyring, if there is one. */

/* Slow. Keeps the key in the kernel keyring for keep_ms, if the kernel lets it. */
struct secret *unlock_with(const struct secret *p, int64_t keep_ms, struct err *e);

/* From BELLGLASS_PASSPHRASE_FILE, or else by asking on the terminal, up to three times. */
struct secret *unlock_by_asking(int64_t keep_ms, struct err *e);

/* Runs a command-valued entry with the shell, from "/", and returns what it prints. */
struct secret *unlock_command(const char *command, const struct strv *writable, struct err *e);
