/*
 * Logins that are kept without a vault. Each is one file in the state directory, described as a
 * vault entry is, and sealed with the local key together with that description.
 */
#pragma once

#include "base/js.h"
#include "secrets/secret.h"

char *local_logins_path(const char *name, struct err *e); /* With NULL, their directory. */

/* e->code is ENOENT if there is no such login. */
json_t *local_logins_find(const char *name, struct err *e);

/* Appends them all to an array. */
void local_logins_list(json_t *entries);

/* Whether an entry is one of these, and not the vault's. */
bool local_logins_has(const json_t *entry);

struct secret *local_logins_open(const json_t *entry, struct err *e);

/* Adds or replaces one. Borrows entry. */
int local_logins_put(const json_t *entry, const struct secret *value, struct err *e);

bool local_logins_remove(const char *name); /* False if there was none. */
