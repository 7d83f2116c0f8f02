/* The files that a profile puts in the private home, so that its agent starts without questions. */
#pragma once

#include "session/supervisor/core/session.h"

/* Refuses a [file] section whose name is no path below the home. */
int seed_check(const struct settings *settings, struct err *e);

/* Runs once the plan's environment, placeholders and all, is complete. */
int seed_write(struct session *s, struct err *e);

/* Whether members of this file in the private home were set at the start. */
bool seed_touches(int dir, const char *name);

/* Appends text as it would stand between double quotes in JSON, TOML or YAML. */
void seed_put_escaped(struct buf *out, const char *text);
