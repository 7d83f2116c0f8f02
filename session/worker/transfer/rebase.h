/* Merges trees and makes commits again on another parent, in memory. A zero id is no commit. */
#pragma once

#include "session/worker/transfer/quarantine.h"

/* A commit's tree, or the empty one. */
int rebase_tree_of(const struct quarantine *in, const git_oid *commit, git_oid *out, struct err *e);

/* Whether `ancestor` is `tip` or comes before it. No commit comes before all. */
bool rebase_descends(const struct quarantine *in, const git_oid *tip, const git_oid *ancestor);

/* How many commits `tip` has and `from` lacks, by first parents. */
size_t rebase_count(const struct quarantine *in, const git_oid *from, const git_oid *tip);

/* Merges three trees. Returns 1, having added their paths as keys, if there are conflicts. */
int rebase_merge(const struct quarantine *in, const git_oid *base, const git_oid *ours,
		 const git_oid *theirs, git_oid *out, struct dict *conflicts, struct err *e);

struct rebase {
	git_oid base, tip; /* What is wanted lies between these. `tip` descends from `base`. */
	git_oid onto;
	const git_signature *merger; /* If not NULL, a merge commit may stand in for the replay. */
	const char *message;         /* That commit's. */
};

/* As `git rebase --onto`, but the commits keep their committers and times. Returns as above. */
int rebase_commits(const struct quarantine *in, const struct rebase *r, git_oid *out,
		   struct dict *conflicts, struct err *e);

/* The files in which two trees differ. To be freed. */
git_diff *rebase_diff(const struct quarantine *in, const git_oid *from, const git_oid *to,
		      struct err *e);
