/* What the rest of bellglass asks of checkpoints. docs/reference/protocol.md has the operations. */
#pragma once

#include "session/supervisor/core/session.h"

/*
 * The user is submitting a prompt: takes a checkpoint labelled with it. Call it before the key
 * reaches the agent. It returns at once; text may be empty.
 */
void workspace_prompted(struct session *s, const char *text);

/* Drops an ended session's checkpoints. Call it while the session's directory is still there. */
int workspace_forget(const json_t *record, struct err *e);

/* Applies retention to every store. An array of {store, removed, freed, size} or {store, error}. */
json_t *workspace_collect(int64_t keep_ms, int64_t max_size, struct err *e);
