/* What the rest of bellglass asks of checkpoints. docs/reference/protocol.md has the operations. */
#pragma once

#include "session/supervisor/core/session.h"

/*
 * The user is submitting a prompt: takes a checkpoint labelled with it. Call it before the key
 * reaches the agent. It returns at once; text may be empty.
 */
void workspace_prompted(struct session *s, const char *text);
