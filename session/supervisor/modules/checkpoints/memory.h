/*
 * The processes that go with a checkpoint, on rows that can save them. They end with the session.
 */
#pragma once

#include "session/supervisor/modules/checkpoints/operation.h"

/* As operation_freeze, but it saves them too. */
void memory_save(struct operation *op, operation_step *next);

/* Files what was saved under the new checkpoint's number. If it cannot, the operation fails. */
void memory_keep(struct operation *op);
bool memory_exists(const struct session *s, int64_t id);

/* The last step of a rollback or its preview. Adds a note. */
void memory_roll_back(struct operation *op);
