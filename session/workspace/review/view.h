/* Reads and compares trees, whether they are checkpoints or the workspace as the mirror has it. */
#pragma once

#include "base/js.h"
#include "session/workspace/mirror/mirror.h"

struct view {
	struct store *store;
	struct mirror *mirror;
};

/* Anything but a directory has an empty listing. */
int view_list(const struct view *v, const struct entry *entry, struct listing *out, struct err *e);

/* Appends a file's bytes or a link's text; nothing for any other entry. EFBIG past max. */
int view_read(const struct view *v, const struct entry *entry, uint64_t max, struct buf *out,
	      struct err *e);

/* An entry that outlasts its listing. Zero is nothing. */
struct held {
	struct entry copy;
	const struct entry *live;
};
struct held held_of(const struct entry *entry);
const struct entry *held_entry(const struct held *h); /* NULL for nothing. */

/* It is no error if nothing is there. */
int view_find(const struct view *v, const struct entry *top, const char *path, struct held *out,
	      struct err *e);

/* One name in two trees that differ there. Any entry may be NULL. */
struct pair {
	const char *path, *name;
	const struct entry *before, *after;
	const struct entry *third; /* What a third tree has there. It is not compared. */
	const struct pair *parent;
};

enum { VIEW_SKIP, VIEW_DESCEND };

struct comparison {
	/* Returns one of the above, or -1. It is called for the top too. */
	int (*enter)(void *arg, const struct pair *p, struct err *e);
	/* After the contents of what was descended into. May be NULL. */
	void (*leave)(void *arg, const struct pair *p);
	void *arg;
};

/* Visits the differences in order of name. `third` may be NULL. */
int view_compare(const struct view *v, const struct entry *before, const struct entry *after,
		 const struct entry *third, const struct comparison *c, struct err *e);

/* A path or a sentence for a reply. Its middle is cut if it is so long that a list could burst. */
json_t *view_brief(const char *text);

/* Whether a path is inside a .git directory, or is one. */
bool view_in_git(const char *path);
