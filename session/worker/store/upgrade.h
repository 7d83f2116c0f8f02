/* Seals the secrets that a store of version 1 holds in the plain. */
#pragma once

#include "session/worker/store/store.h"

/*
 * Call it after sealing_open, and before anything is read. It rewrites the checkpoints, so it waits
 * for a later call if the store is in use or has an unfinished rollback. After a failure or a crash
 * every checkpoint still opens.
 */
int upgrade_store(struct store *s, struct err *e);
