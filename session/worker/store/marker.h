/* The file that gives a store's version, and its mark for sealed blobs. These set s->marker. */
#pragma once

#include "session/worker/store/store.h"

/* e->code is ENOENT if there is none. */
int marker_load(struct store *s, struct err *e);

/* Raises a store of version 1, so that older programs keep out of it. */
int marker_upgrade(struct store *s, struct err *e);

/* These need the store's lock. */
int marker_create(struct store *s, struct err *e);
int marker_all_sealed(struct store *s, struct err *e);
