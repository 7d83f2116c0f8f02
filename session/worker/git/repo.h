/*
 * The workspace's git repository, as it was last looked at. The agent can write all of it. So only
 * `start` is believed: the branches as they were before the agent first ran.
 */
#pragma once

#include "base/watches.h"
#include "session/worker/git/messages.h"
#include "session/worker/git/refs.h"
#include "session/worker/index/tree_view.h"
#include "session/worker/odb/odb_trees.h"

struct repo {
	const struct git_place *place;
	const char *root, *outside; /* Without the second, it is .git in the first. */
	json_t *start;              /* {time, head, branches}, or NULL if that was not recorded. */

	struct refs refs; /* -1 if there is no repository. */
	struct odb odb;
	struct head head;
	struct watches watches; /* Only of a repository outside the workspace. */
	git_oid seen;           /* The file index's .git, for one inside. */
	bool stale;
};

/* Borrows all three. `outside` is place->common or a staged copy of that, and may be empty. */
void repo_open(struct repo *r, const struct git_place *place, const char *root,
	       const char *outside);
void repo_close(struct repo *r);

/* Whether HEAD may have moved, by the events that wait on watches.fd and by the file index. */
bool repo_is_stale(struct repo *r, const struct file_index *m);

/* Reads HEAD again. Returns whether it has changed. */
bool repo_look(struct repo *r);

/* Makes `start` of the present. */
void repo_record(struct repo *r);

/* The commit of HEAD, or zero before the first. Fails if there is no repository that can be read.
 */
int repo_head(const struct repo *r, git_oid *out, struct err *e);

/* The commit that a branch had at the start. `name` is a full one. */
bool repo_tip(const struct repo *r, const char *name, git_oid *out);

/* The workspace's directory in a commit, which may be zero. */
int repo_tree(struct repo *r, const git_oid *commit, struct entry *out, struct err *e);

/* Whether a file of the repository's is one of the view's, as far as git could tell them apart. */
bool repo_same(struct repo *r, const struct tree_view *v, const struct entry *committed,
	       const struct entry *file);
