/*
 * Java reads no CA variable, so the sandbox sees the session's CAs in each JDK's own trust store.
 */
#pragma once

#include "session/supervisor/core/session.h"

/* Plans a mount over the store of the system's JDK, of $JAVA_HOME's and of the one on PATH. */
int java_plan(struct session *s, struct err *e);

/* Fills them, from two PEM files: every root, and those among them that the system lacks. */
int java_fill(const struct session *s, const char *whole, const char *extra, struct err *e);
