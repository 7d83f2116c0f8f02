/* The files that a profile puts in the private home, so that its agent starts without questions. */
#pragma once

#include "session/session.h"

int seed_check_member(const char *value, struct err *e);

/* Refuses a [file] section whose name is no path below the home. */
int seed_check(const struct settings *settings, struct err *e);

/* Runs once the plan's environment, placeholders and all, is complete. */
int seed_write(struct session *s, struct err *e);
