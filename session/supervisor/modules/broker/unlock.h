/* Getting the vault's key, with the setting vault.cache. */
#pragma once

#include "secrets/vault.h"
#include "session/config/settings.h"

/* Slow. Keeps the key in the kernel keyring if the settings say so, and the kernel lets it. */
struct secret *unlock_with(const struct passphrase *p, const struct settings *settings,
			   struct err *e);

/* From the keyring, or NULL. */
struct secret *unlock_cached(void);

/* From BELLGLASS_PASSPHRASE_FILE, or else by asking on the terminal, up to three times. */
struct secret *unlock_by_asking(const struct settings *settings, struct err *e);

/* Runs a command-valued entry with the shell, from "/", and returns what it prints. */
struct secret *unlock_command(const char *command, const struct strv *writable, struct err *e);
