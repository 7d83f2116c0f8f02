/* Keeps a store small. Both need its lock, and remove a pack only once its objects are safe. */
#pragma once

#include "session/worker/store/store.h"

/* Merges the small packs once there are many, so that lookups stay quick. */
int repack_small(struct store *s, struct err *e);

/* Removes the objects that no checkpoint holds. */
int repack_prune(struct store *s, struct err *e);
