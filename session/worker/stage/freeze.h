/*
 * Makes a lower layer of a tree as it is now. Its files go into the store, caches and all, where
 * checkpoints and other layers share them. Nothing refers to the tree afterwards.
 */
#pragma once

#include "session/worker/index/file_index.h"
#include "session/worker/store/history.h"

/*
 * `tree` has been opened with the rule `whole`, and names a stat cache if it is the user's own.
 * `keeper` gets a record that keeps the files in the store. `lower` and `upper` are empty
 * directories. The upper one gets what a lower layer cannot have: the files that the store seals,
 * whose masks follow their inodes.
 */
int freeze_tree(struct file_index *tree, struct history *keeper, int lower, int upper,
		struct err *e);
