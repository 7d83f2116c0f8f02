/* The session's choice of row, its limits and weakenings, and what was measured of it. */
#pragma once

#include "session/supervisor/core/session.h"

/* Runs before the plan is made, since some weakenings are paths for it to show. */
extern const struct module weaken_module;

/* The value of a --weaken word, or 0. */
unsigned weaken_named(const char *word);
int weaken_check(const char *word, struct err *e);
json_t *weaken_words(unsigned weaken);

/* The topics `usage` and `activity`. */
json_t *usage_describe(struct session *s);
json_t *usage_describe_activity(struct session *s);
void usage_close(struct session *s);
