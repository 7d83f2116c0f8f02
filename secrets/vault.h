/*
 * The vault: a key pair whose secret half is wrapped with a passphrase, and entries sealed to it.
 * Entries can be listed, added and removed while it is locked. Writers take a lock, read the file
 * again and replace it in one step.
 *
 * An entry is described by a JSON object, {name, env, hosts, placeholder} and optionally {kind,
 * header, in, set}, as docs/reference/secrets.md explains. Its box holds that description with the
 * value, so an entry whose hosts were edited does not open.
 */
#pragma once

#include "base/js.h"
#include "secrets/secret.h"

enum { VAULT_VERSION = 1 };

char *vault_path(struct err *e);

/* The vault as stored. e->code is ENOENT if there is none. */
json_t *vault_load(struct err *e);

/* Checks a parsed vault file, entries included. */
int vault_check(const json_t *vault, struct err *e);

/* Borrowed. The error lists no secret, but suggests a name. */
json_t *vault_entries(const json_t *vault);
json_t *vault_find(const json_t *vault, const char *name, struct err *e);

int vault_check_unused(const json_t *vault, const char *name, struct err *e);

/* An entry without its box, and whatever else storing it has added. */
json_t *vault_describe(const json_t *entry);

/* The vault's key. Slow on purpose. e->code is EKEYREJECTED for a wrong passphrase. */
struct secret *vault_unlock(const json_t *vault, const struct secret *p, struct err *e);
bool vault_fits(const json_t *vault, const struct secret *key);

/* An entry's value. */
struct secret *vault_open(const json_t *entry, const struct secret *key, struct err *e);

int vault_check_absent(struct err *e);
int vault_create(const struct secret *p, struct err *e);
int vault_rewrap(const struct secret *key, const struct secret *p, struct err *e);

/* Gives an entry a placeholder that is shaped like a value. */
void vault_shape(json_t *entry, const struct secret *like);

enum {
	VAULT_REPLACE = 1, /* The name may be in use. */
	VAULT_NO_WAIT = 2, /* e->code is EWOULDBLOCK while another process is writing. */
};
/* Borrows entry, and makes its placeholder if it has none. */
int vault_put(json_t *entry, const struct secret *value, unsigned flags, struct err *e);
int vault_remove(const char *name, struct err *e);

/* Checks for the parts of a description. */
int vault_check_name(const char *name, struct err *e);
int vault_check_variable(const char *name, struct err *e);
int vault_check_header(const char *name, struct err *e);
