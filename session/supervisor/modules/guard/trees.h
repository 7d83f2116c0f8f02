/* Which directories of the plan get a guard. */
#pragma once

#include "session/supervisor/modules/guard/guarded.h"

struct guarded {
	struct guarded_tree *trees;
	size_t count, room;
	size_t opened; /* How many of them their transport has yet to close. */
};

/* Finds the trees, and turns the plan's mounts inside them into their hidden and read-only paths.
 */
void trees_plan(struct session *s, struct guarded *all);

/* The plan's mount for a tree. */
struct mount *trees_mount(const struct guarded_tree *t);
