/*
 * The options that a session's record keeps for its later runs. Each is [key, value]. The value of
 * a variable is sealed with the local key, as [key, NAME, sealed NAME=VALUE].
 */
#pragma once

#include "base/js.h"
#include "session/config/settings.h"

/* Those that hold for any run of the session. */
json_t *recall_save(const struct settings *settings, struct err *e);

/* Seals the values that a record of version 1 has in the plain. */
bool recall_has_plain(const json_t *options);
int recall_seal(json_t *options, struct err *e);

/* Adds them to settings, but for the variables that no longer open. */
int recall_load(struct settings *settings, const json_t *options, struct err *e);

/* Refuses to resume if such a variable was not given again. */
int recall_check(const struct settings *settings, const json_t *options, struct err *e);
