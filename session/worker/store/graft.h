/* Makes a stored tree from another, with other entries at some paths. */
#pragma once

#include "base/dict.h"
#include "session/worker/store/store.h"

/* Zero is empty. */
struct graft {
	bool given;
	struct entry entry;
	struct dict below; /* Grafts, by name. */
};

/* An entry of the kind ENTRY_NONE removes the path. Whatever the order, the longer path wins. */
void graft_add(struct graft *top, const char *path, const struct entry *entry);

/* Puts the new trees into a store that has begun. */
int graft_store(const struct graft *top, struct store *s, const struct entry *base,
		struct entry *out, struct err *e);

void graft_free(struct graft *top);
#define AUTO_GRAFT __attribute__((cleanup(graft_free)))
