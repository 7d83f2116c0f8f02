/*
 * Sessions that start together wait for one another's scans. A scan that began while a session was
 * waiting is as good as one of its own, so it takes that lower layer.
 */
#pragma once

#include "base/js.h"
#include "session/worker/index/file_index.h"

/* Call it before the scan. The result is for latest_offer. */
json_t *latest_begin(const struct file_index *tree);

/* `manifest` is its name in the pool, and `copied` lists the paths of the upper layer. */
void latest_offer(json_t *note, const struct file_index *tree, int pool, const char *manifest,
		  const struct strv *copied);

/*
 * Fills `lower` and `copied`, and gives `tree` the layer's directories and hash. If there is no
 * such layer, it returns false and leaves them all as they were. It needs the store's lock.
 */
bool latest_take(struct file_index *tree, int pool, int lower, struct strv *copied);
