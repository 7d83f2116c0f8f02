/* Reads and compares trees, whether they are checkpoints or the workspace as the file index has it.
 */
#pragma once

#include "base/js.h"
#include "session/guard/record/log.h"
#include "session/worker/index/file_index.h"

/* Has directories that are in memory, and the files in them that the store lacks. */
struct tree_lender {
	const struct listing *(*list)(const struct tree_lender *l,
				      const git_oid *oid); /* Or NULL. */
	int (*read)(const struct tree_lender *l, const git_oid *oid, uint64_t max, struct buf *out,
		    struct err *e); /* Returns 0 if it has no such file, and 1 if it has. */
};

struct tree_view {
	struct store *store;
	struct file_index *file_index;
	const struct tree_lender *lender; /* May be NULL. */
};

/* Anything but a directory has an empty listing. */
int tree_view_list(const struct tree_view *v, const struct entry *entry, struct listing *out,
		   struct err *e);

/* Appends a file's bytes or a link's text; nothing for any other entry. EFBIG past max. */
int tree_view_read(const struct tree_view *v, const struct entry *entry, uint64_t max,
		   struct buf *out, struct err *e);

/* An entry that outlasts its listing. Zero is nothing. */
struct entry_ref {
	struct entry copy;
	const struct entry *live;
};
struct entry_ref entry_ref_of(const struct entry *entry);
const struct entry *entry_ref_get(const struct entry_ref *h); /* NULL for nothing. */

/* It is no error if nothing is there. */
int tree_view_find(const struct tree_view *v, const struct entry *top, const char *path,
		   struct entry_ref *out, struct err *e);

/* False if either cannot be read. */
bool tree_view_same_at(const struct tree_view *v, const struct entry *one,
		       const struct entry *other, const char *path);

/* One name in two trees that differ there. Any entry may be NULL. */
struct pair {
	const char *path, *name;
	const struct entry *before, *after;
	const struct entry *third; /* What a third tree has there. It is not compared. */
	const struct pair *parent;
};

enum { TREE_VIEW_SKIP, TREE_VIEW_DESCEND };

struct comparison {
	/* Returns one of the above, or -1. It is called for the top too. */
	int (*enter)(void *arg, const struct pair *p, struct err *e);
	/* After the contents of what was descended into. May be NULL. */
	void (*leave)(void *arg, const struct pair *p);
	void *arg;
};

/* Visits the differences in order of name. `third` may be NULL. */
int tree_view_compare(const struct tree_view *v, const struct entry *before,
		      const struct entry *after, const struct entry *third,
		      const struct comparison *c, struct err *e);

/* A path or a sentence for a reply. Its middle is cut if it is so long that a list could burst. */
json_t *tree_view_brief(const char *text);

/* The entry if it is a file or a link, else NULL. One that is too large to store counts. */
const struct entry *tree_view_as_file(const struct entry *entry);

/* Of git's own files, only those that make it run something are ever listed. */
bool tree_view_is_git_bookkeeping(const struct pair *p);
