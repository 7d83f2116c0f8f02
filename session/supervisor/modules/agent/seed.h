/* The files that a profile puts in the private home, so that its agent starts without questions. */
#pragma once

#include "session/supervisor/modules/agent/home_helper.h"

/* Refuses a [file] section whose name is no path below the home. */
int seed_check(const struct settings *settings, struct err *e);

/* Runs once the plan's environment, placeholders and all, is complete. */
int seed_write(struct home_helper *h, struct err *e);

/* Appends text as it would stand between double quotes in JSON, TOML or YAML. */
void seed_put_escaped(struct buf *out, const char *text);
