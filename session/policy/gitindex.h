/*
 * git's index, of versions 2 to 4 and either hash. It is hostile. Beside each staged file it caches
 * a stat of the one in the work tree, which is true of one side only.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

/* As it is stored: the low 32 bits of each. */
struct git_stat {
	uint32_t changed, changed_ns, written, written_ns, device, inode, mode, uid, gid, size;
};

/* Stands for all that it says but its caches. 0 if it is no index. */
uint64_t gitindex_digest(const struct buf *index);

/* Visits each path. False if it is no index, or keeps some of its paths in another file. */
bool gitindex_paths(const struct buf *index, void (*each)(void *arg, const char *path), void *arg);

/* Turns the stat of a path into the other side's and returns true, if it knows that. */
typedef bool gitindex_restat(void *arg, const char *path, struct git_stat *stat);

/*
 * Makes an index fit the other side, whose own is `old` and was written in second `old_written`.
 * A file that `restat` does not know gets its stat from there, if the same content is staged.
 * False if it is no index.
 */
bool gitindex_adapt(struct buf *index, const struct buf *old, int64_t old_written,
		    gitindex_restat *restat, void *arg);
