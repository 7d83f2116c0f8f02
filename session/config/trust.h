/* A workspace's own config. The agent can write it, so it counts only as the user last saw it. */
#pragma once

#include "base/buf.h"

#define TRUST_FILE ".bellglass"

enum trust_state { TRUST_NO_FILE, TRUST_NOT_GIVEN, TRUST_OUTDATED, TRUST_GIVEN };

/* Reads the file without following a link. */
int trust_read(const char *workspace, struct buf *bytes, struct err *e);

/* Returns a trust_state, or -1. With TRUST_GIVEN, bytes holds exactly what was hashed. */
int trust_check(const char *workspace, struct buf *bytes, struct err *e);

int trust_give(const char *workspace, const struct buf *bytes, struct err *e);
int trust_revoke(const char *workspace, struct err *e);
