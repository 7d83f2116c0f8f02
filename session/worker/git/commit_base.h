/*
 * A commit as a base for the workspace's changes. It is a tree in memory that shares whatever git
 * would not report: unchanged and ignored files, modes that git does not keep, submodules and .git.
 */
#pragma once

#include "base/dict.h"
#include "session/worker/git/repo.h"

struct commit_base {
	struct tree_lender lender; /* For the view. It is the first member. */
	struct repo *repository;
	struct dict listings; /* By id. */
	struct dict blobs;    /* By id. One that was given CRLF has the id of git's as its value. */
};

struct commit_base_request {
	const struct tree_view *view;
	git_oid commit;     /* Zero for none. */
	struct entry first; /* The tree that the session began with. */
	bool (*is_ignored)(void *arg, const char *path);
	void *arg;
};

void commit_base_open(struct commit_base *b, struct repo *r);
void commit_base_clear(struct commit_base *b);

/* The tree can be read through the view until the next call, or the file index's next update. */
int commit_base_make(struct commit_base *b, const struct commit_base_request *request,
		     struct entry *out, struct err *e);

/* Whether the second text's lines end in CRLF, and the first's do not. */
bool commit_base_lacks_crlf(const struct buf *committed, const struct buf *checked_out);
