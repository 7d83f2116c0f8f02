/* The options that a session's record keeps for its later runs. */
#pragma once

#include "session/config/settings.h"

/* The record's "options": those that hold for any run of the session. */
json_t *saved_options_save(const struct settings *settings, struct err *e);

/* Adds them to settings, but for the variables that no longer open. */
int saved_options_load(struct settings *settings, const json_t *record, struct err *e);

/* Refuses to resume if such a variable was not given again. */
int saved_options_check(const struct settings *settings, const json_t *record, struct err *e);
