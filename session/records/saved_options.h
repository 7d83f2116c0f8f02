/*
 * The options that a session's record keeps for its later runs. Each is [key, value]. The value of
 * a variable is sealed with the local key, as [key, NAME, sealed NAME=VALUE].
 */
#pragma once

#include "base/js.h"
#include "session/config/settings.h"

/* Those that hold for any run of the session. */
json_t *saved_options_save(const struct settings *settings, struct err *e);

/* Seals the values that a record of version 1 has in the plain. */
bool saved_options_has_plain(const json_t *options);
int saved_options_seal(json_t *options, struct err *e);

/* Adds them to settings, but for the variables that no longer open. */
int saved_options_load(struct settings *settings, const json_t *options, struct err *e);

/* Refuses to resume if such a variable was not given again. */
int saved_options_check(const struct settings *settings, const json_t *options, struct err *e);
