/* Puts the past into the store as a checkpoint's tree, under the same rules as the workspace. */
#pragma once

#include "session/worker/index/file_index.h"
#include "session/worker/past/past.h"

/* The file index has just been captured into the store, which has begun. */
int past_store_tree(const struct past *p, const struct file_index *m, struct store *s,
		    struct entry *out, struct err *e);
