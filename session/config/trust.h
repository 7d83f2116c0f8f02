/*
 * A workspace's own config, and its devcontainer.json. The agent can write both, so each counts
 * only as the user last saw it.
 */
#pragma once

#include "session/config/settings.h"

#define TRUST_FILE ".bellglass"

enum trust_state { TRUST_NO_FILE, TRUST_NOT_GIVEN, TRUST_OUTDATED, TRUST_GIVEN };

/* Reads one of them without following a link. */
int trust_read(const char *workspace, const char *name, struct buf *bytes, struct err *e);

/*
 * Returns a trust_state, or -1. Unless `s` is NULL, adds the file's settings if it is trusted. If
 * it has changed since, adds only the restrictions that it had, so that an agent cannot shed them.
 */
int trust_apply(struct settings *s, const char *workspace, struct err *e);

/* The same for the devcontainer.json, of which nothing counts once it has changed. */
int trust_apply_devcontainer(struct settings *s, const char *workspace, struct err *e);

/* `parsed` holds the settings in bytes, and no others. */
int trust_give(const char *workspace, const char *name, const struct buf *bytes,
	       const struct settings *parsed, struct err *e);
int trust_revoke(const char *workspace, struct err *e); /* Both. */
int trust_revoke_devcontainer(const char *workspace, struct err *e);
