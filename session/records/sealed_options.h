/*
 * The options that a session's record keeps for its later runs. Each is [key, value]. The value of
 * a variable is sealed with the local key, as [key, NAME, sealed NAME=VALUE].
 */
#pragma once

#include "base/js.h"

#define VARIABLE_KEY "sandbox.env"

enum { OPTION_KEY, OPTION_VALUE, OPTION_SEALED };

/* Both are to be freed. option_value opens a sealed one, and gives NULL if it cannot. */
char *option_item(const json_t *option, size_t index);
char *option_value(const json_t *option, struct err *e);

/* A record of version 1 has the variables in the plain. */
bool options_have_plain(const json_t *options);
int options_seal(json_t *options, struct err *e);
