/*
 * Lending this machine's secrets to a session on another. The vault, its key and its passphrase
 * never leave. A value leaves only sealed, for a key that the session keeps in memory.
 */
#pragma once

#include "secrets/vault.h"
#include "session/config/settings.h"

/* What a session needs to offer an entry as a placeholder. It has nothing of the value. */
json_t *lending_describe(const char *name, struct err *e);

/* An entry's value. A command-valued entry's command is run here. */
struct secret *lending_open(const char *name, const struct secret *vault_key, struct err *e);

/* The vault's key if it can be had without asking. e->code is EKEYREJECTED if not. */
struct secret *lending_key_at_hand(const struct settings *settings, struct err *e);

/* Checks that a refusal which needs a release is for the secret that the user was shown. */
int lending_check(const char *host, const json_t *request, const json_t *refusal, struct err *e);

/* The box that such a refusal asks for. */
char *lending_release(const json_t *refusal, const struct secret *vault_key, struct err *e);
