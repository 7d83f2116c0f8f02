/* Memory checkpoints: the sandbox's processes, kept as session/records/memories.h says. */
#pragma once

#include "session/supervisor/modules/checkpoints/operation.h"

/* Instead of operation_freeze: also saves the processes, for the checkpoint that follows. */
void memory_save(struct operation *op, operation_step *next);

/* That checkpoint has been taken, or has failed. Seals the processes under its number. */
void memory_keep(struct operation *op, operation_step *next);

bool memory_exists(const struct session *s, int64_t id);

/* Ends a rollback, after bringing back the processes if its checkpoint has them. */
void memory_roll_back(struct operation *op);

/*
 * Begins to unseal a checkpoint's processes. *state is what the modules remembered, and must
 * outlive the result. e->code is ESTALE if they can never be used.
 */
struct saved *memory_open(const struct session *s, int64_t id, json_t **state, struct err *e);
