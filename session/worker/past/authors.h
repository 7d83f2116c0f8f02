/* Who changed each of the files that differ between two trees. */
#pragma once

#include "base/dict.h"
#include "session/worker/index/tree_view.h"
#include "session/worker/past/version.h"

enum author { BY_NOBODY, BY_AGENT = 1, BY_USER = 2, BY_BOTH = BY_AGENT | BY_USER };
const char *author_word(enum author by);

/* The caller fills the first members. The rest starts as zero. */
struct authors {
	const struct tree_view *view;
	struct changelog log; /* From the one tree's epoch to the other's, not yet loaded. */
	int64_t clock;        /* When the older tree was read. */

	struct rewinder rewinder;
	struct dict files; /* By path. */
};
void authors_free(struct authors *a);
#define AUTO_AUTHORS __attribute__((cleanup(authors_free)))

/* First name the files, with their two entries or NULL. Then find, and then ask. */
void authors_want(struct authors *a, const char *path, const struct entry *before,
		  const struct entry *after);
int authors_find(struct authors *a, struct err *e);
/* Those two steps, for each file that differs between two trees, but for git's own. */
int authors_find_all(struct authors *a, const struct entry *before, const struct entry *after,
		     struct err *e);
enum author authors_of(const struct authors *a, const char *path);

/* A file as it would be with only the user's changes. False if that cannot be had. */
bool authors_users_version(const struct authors *a, const char *path, struct entry *entry,
			   struct buf *bytes);
