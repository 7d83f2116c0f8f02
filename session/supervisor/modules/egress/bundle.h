/*
 * The certificates that the sandbox trusts: the system's, the user's extra ones and the session's.
 */
#pragma once

#include "session/supervisor/core/session.h"

/* Writes the files, and plans their mounts and the variables that name them. */
int bundle_plan(struct session *s, const char *extra_roots, struct err *e);

/* Appends the session's CA, once the gate has made it. */
int bundle_add(struct session *s, const char *pem, struct err *e);
