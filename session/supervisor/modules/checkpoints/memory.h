/*
 * The processes that go with a checkpoint, on rows that can save them. They end with the session.
 */
#pragma once

#include "session/supervisor/core/session.h"

/* Saves them and leaves the sandbox frozen, or fails and leaves it running. */
int memory_save(struct session *s, sandbox_done *done, void *arg, struct err *e);

/* Files what was saved last under a checkpoint's number; with -1, drops it. */
void memory_keep(struct session *s, int64_t id);
bool memory_exists(const struct session *s, int64_t id);

/* After a rollback's files, with the sandbox still frozen; or after its preview. Adds a note. */
bool memory_roll_back(struct session *s, const json_t *args, json_t *report, sandbox_done *done,
		      void *arg);
void memory_rolled_back(json_t *report, const struct err *why);
