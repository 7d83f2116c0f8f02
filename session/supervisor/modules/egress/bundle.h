/*
 * The certificates that the sandbox trusts: the system's, the user's extra ones and the session's.
 */
#pragma once

#include "session/supervisor/core/session.h"

/* Appends the PEM text of every --upstream-ca and of the caller's own CA variables. */
int bundle_extra_roots(const struct settings *settings, struct buf *roots, struct err *e);

/* Writes the files, and plans their mounts and the variables that name them. */
int bundle_plan(struct session *s, const char *extra_roots, struct err *e);

/* Appends the session's CA, once the gate has made it. */
int bundle_add(struct session *s, const char *pem, struct err *e);
