/*
 * Reads the objects of a repository that the agent can write. libgit2 would follow its links, wait
 * on its pipes and map files that it can truncate. This does none of that, and caps every size.
 * What it gives matches its name, so it does not matter who wrote it.
 */
#pragma once

#include "session/worker/store/object.h"

enum { ODB_DIRS_MAX = 8, ODB_PACKS_MAX = 256 };

/* Zero is empty. */
struct odb {
	int dirs[ODB_DIRS_MAX];
	size_t dir_count;
	struct odb_pack {
		int dir, index;
		char *path;
	} packs[ODB_PACKS_MAX];
	size_t pack_count;
};

/* Takes an `objects` directory. Accepts -1. */
void odb_add(struct odb *o, int dir);
void odb_close(struct odb *o); /* Leaves it empty. */

/* Appends an object to out. EFBIG if it is over max bytes, and ENOENT if it is missing. */
int odb_read(struct odb *o, const git_oid *oid, git_object_t type, uint64_t max, struct buf *out,
	     struct err *e);
