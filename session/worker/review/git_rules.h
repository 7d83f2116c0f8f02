/*
 * What git would say of a file's path in one tree, going by that tree's .gitignore, .gitattributes,
 * .git/info and .git/index. The file need not exist. Paths in tree order are the cheapest to ask
 * about. Where rules cannot be read, nothing counts as ignored or generated.
 */
#pragma once

#include "base/dict.h"
#include "session/worker/index/tree_view.h"
#include "session/worker/odb/odb_trees.h"
#include "session/worker/review/patterns.h"

/* Set the first members, and leave the rest zero. The tree must not change while it is in use. */
struct git_rules {
	const struct tree_view *view;
	struct odb *odb; /* Unless NULL, the tree is a commit's, and is read from there. */
	const struct entry *top;
	struct dict *indexes; /* Keeps parsed indexes between uses. For git_rules_tracked alone. */
	const char *excludes; /* The text of the user's own ignore file, or NULL. */

	struct strv names;      /* Of the path that was asked about last. */
	struct rules_dir *dirs; /* The top, and the directories that lead to that path. */
	size_t depth, room;
};

/* Whether the patterns ignore it. git applies them only to a file that is not tracked. */
bool git_rules_ignored(struct git_rules *r, const char *path);

/* The attribute linguist-generated. */
enum pattern_answer git_rules_generated(struct git_rules *r, const char *path);

/* PATTERN_SILENT if the index is not in the tree, as in a linked worktree, or cannot be read. */
enum pattern_answer git_rules_tracked(struct git_rules *r, const char *path);

/* In a commit's tree: whether it is in a submodule, whose rules are not that commit's. */
bool git_rules_in_submodule(struct git_rules *r, const char *path);

bool git_rules_exists(struct git_rules *r, const char *path);

void git_rules_free(struct git_rules *r);
#define AUTO_GIT_RULES __attribute__((cleanup(git_rules_free)))
