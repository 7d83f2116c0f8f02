/*
 * What must not get into git. A placeholder would take a real value's place in the history. And the
 * agent can read git's objects, so a masked value there would be a secret no longer.
 */
#pragma once

#include "session/worker/index/tree_view.h"

/* Zero is empty. */
struct leaks {
	struct leak {
		char *path, *name, *value, *placeholder; /* `value` may be NULL. */
		size_t size;
	} * items;
	size_t count, room;
};

/* Adds the secrets in the workspace and in an earlier tree, and the placeholders in an array. */
int leaks_find(struct leaks *l, const struct tree_view *v, const struct entry *first,
	       const json_t *placeholders, struct err *e);
void leaks_free(struct leaks *l);
#define AUTO_LEAKS __attribute__((cleanup(leaks_free)))

/* Each fails if a file's new bytes have one that its old bytes lack. */
int leaks_check_placeholders(const struct leaks *l, const char *path, const struct buf *old,
			     const struct buf *new, struct err *e);
int leaks_check_values(const struct leaks *l, const char *path, const struct buf *old,
		       const struct buf *new, struct err *e);
