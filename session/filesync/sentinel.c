/*
 * An `rm -r` of a directory above the copy looks like the agent deleting every file. So an empty
 * file stands beside the copy, where such a removal comes to it first.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/text.h"
#include "session/filesync/private.h"

#define SENTINEL "active-" /* It sorts before COPIES_FILES, too. */
enum { TRIES = 1000 };

static bool comes_too_late(const struct replica *r)
{
	AUTO_STRV struct strv names = { 0 };

	dir_list_path(fd_path(r->with.own).text, &names);
	for (size_t i = 0; i < names.count && strcmp(names.items[i], r->sentinel) != 0; i++)
		if (strcmp(names.items[i], COPIES_FILES) == 0)
			return true;
	return false;
}

/* Some filesystems list names by age, and others by a hash. */
int sentinel_post(struct replica *r)
{
	for (int i = 0;; i++) {
		snprintf(r->sentinel, sizeof r->sentinel, SENTINEL "%d", i);
		if (mknodat(r->with.own, r->sentinel, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
			return -1;
		if (i == TRIES || !comes_too_late(r))
			return 0;
		unlinkat(r->with.own, r->sentinel, 0);
	}
}

/* Without its journal, no later process takes up what is left of the copy either. */
bool sentinel_stands(struct replica *r)
{
	if (r->halted)
		return false;
	if (faccessat(r->with.own, r->sentinel, F_OK, 0) == 0 || errno != ENOENT)
		return true;
	r->halted = ENOENT;
	unlinkat(r->with.own, COPIES_JOURNAL, 0);
	replica_tell(r, REPLICA_DELETED, "", 0);
	return false;
}

void sentinel_remove(struct replica *r)
{
	AUTO_STRV struct strv names = { 0 };

	dir_list_path(fd_path(r->with.own).text, &names);
	for (size_t i = 0; i < names.count; i++)
		if (text_starts(names.items[i], SENTINEL))
			unlinkat(r->with.own, names.items[i], 0);
}
