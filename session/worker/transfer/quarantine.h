/*
 * Git objects on their way into the user's repository. libgit2 reads the user's own, and copies of
 * the agent's object files in the store's scratch folder, so it meets no link, config or alternate
 * of the agent's. What is made here stays in memory. Nothing is written before quarantine_write.
 */
#pragma once

#include <git2.h>

#include "session/worker/git/dotgit.h"

/* Zero until it is opened. */
struct quarantine {
	git_repository *repo;
	git_odb *all, *users;
	struct store *store;
	char *folder; /* Its path. `work` below it is the repository's working tree, at first empty.
		       */
	git_oid empty; /* The empty tree. */

	struct dict seen;     /* By id: what was checked, and for a tree its size and depth. */
	struct oidset wanted; /* Those of them that the user lacks. */

	/* May refuse a new file. */
	int (*inspect)(void *arg, const char *path, const void *bytes, size_t size, struct err *e);
	void *arg;
};

/* The store must have begun. `common` is the path of the user's git directory. */
int quarantine_open(struct quarantine *in, struct store *store, const char *common, struct err *e);
void quarantine_close(struct quarantine *in);

/* Makes the objects of `agent` readable, but for files that `user` has under the same name. */
int quarantine_offer(struct quarantine *in, const struct dotgit *agent, const struct dotgit *user,
		     struct err *e);

/*
 * Checks all that a commit or a tree leads to and the user lacks, and adds it to `wanted`: each
 * object's hash, type and form, and that no path is one that git would refuse to check out.
 */
int quarantine_check(struct quarantine *in, const git_oid *id, git_object_t type, struct err *e);
void quarantine_forget(struct quarantine *in); /* What was checked is no longer wanted. */

/* Adds one pack to the git directory `git`, by way of `folder` in it. */
int quarantine_write(const struct quarantine *in, int git, int folder, struct err *e);

/* Sets an error from libgit2's last. Returns -1. */
int quarantine_failed(struct err *e, const char *doing);

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type. */
#define QUARANTINE_DROP(type)                                                                      \
	static inline void quarantine_drop_##type(type **it)                                       \
	{                                                                                          \
		type##_free(*it);                                                                  \
	}
QUARANTINE_DROP(git_blob)
QUARANTINE_DROP(git_commit)
QUARANTINE_DROP(git_config)
QUARANTINE_DROP(git_diff)
QUARANTINE_DROP(git_filter_list)
QUARANTINE_DROP(git_index)
QUARANTINE_DROP(git_odb_object)
QUARANTINE_DROP(git_signature)
QUARANTINE_DROP(git_tree)
QUARANTINE_DROP(git_tree_entry)
#define AUTO_GIT(type) __attribute__((cleanup(quarantine_drop_##type))) type
/* NOLINTEND(bugprone-macro-parentheses) */
