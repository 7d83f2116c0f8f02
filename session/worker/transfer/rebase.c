#include "session/worker/transfer/rebase.h"

#include <git2/sys/commit.h>

#include "base/mem.h"
#include "session/worker/store/progress.h"

enum { REPLAYED_MAX = 10000, SEARCHED_FREELY = 2000, CLOCK_SKEW_S = 24 * 3600 };

int rebase_tree_of(const struct quarantine *in, const git_oid *commit, git_oid *out, struct err *e)
{
	AUTO_GIT(git_commit) *found = NULL;

	if (!git_oid_is_zero(commit) && git_commit_lookup(&found, in->repo, commit) < 0)
		return quarantine_failed(e, "read a commit");
	*out = found ? *git_commit_tree_id(found) : in->empty;
	return 0;
}

/* libgit2's own search fails in a shallow clone. A long one passes over what is far too old. */
bool rebase_descends(const struct quarantine *in, const git_oid *tip, const git_oid *ancestor)
{
	AUTO_GIT(git_commit) *sought = NULL;
	AUTO_OIDSET struct oidset queue = { 0 };

	if (git_oid_is_zero(ancestor) || git_commit_lookup(&sought, in->repo, ancestor) < 0)
		return git_oid_is_zero(ancestor);
	oidset_add(&queue, &(struct pack_entry){ .oid = *tip });
	for (size_t i = 0; i < queue.count && !oidset_has(&queue, ancestor); i++) {
		AUTO_GIT(git_commit) *commit = NULL;

		progress_note();
		if (git_commit_lookup(&commit, in->repo, &queue.items[i].oid) < 0 ||
		    (i > SEARCHED_FREELY &&
		     git_commit_time(commit) < git_commit_time(sought) - CLOCK_SKEW_S))
			continue;
		for (unsigned p = 0; p < git_commit_parentcount(commit); p++)
			oidset_add(&queue,
				   &(struct pack_entry){ .oid = *git_commit_parent_id(commit, p) });
	}
	return oidset_has(&queue, ancestor);
}

/* Lists the commits by first parents, newest first. False unless they are one line from `from`. */
static bool list_line(const struct quarantine *in, const git_oid *from, git_oid at,
		      struct oidset *out)
{
	bool straight = true;

	while (!git_oid_equal(&at, from)) {
		AUTO_GIT(git_commit) *commit = NULL;

		if (out->count == REPLAYED_MAX || git_commit_lookup(&commit, in->repo, &at) < 0)
			return false;
		oidset_add(out, &(struct pack_entry){ .oid = at });
		straight &= git_commit_parentcount(commit) <= 1;
		at = git_commit_parentcount(commit) ? *git_commit_parent_id(commit, 0)
						    : (git_oid){ 0 };
	}
	return straight;
}

static bool ends_at(const struct quarantine *in, const struct oidset *line, const git_oid *parent)
{
	AUTO_GIT(git_commit) *last = NULL;

	return !line->count ||
	       (git_commit_lookup(&last, in->repo, &line->items[line->count - 1].oid) == 0 &&
		git_commit_parentcount(last) &&
		git_oid_equal(git_commit_parent_id(last, 0), parent));
}

size_t rebase_count(const struct quarantine *in, const git_oid *from, const git_oid *tip)
{
	AUTO_OIDSET struct oidset had = { 0 }, line = { 0 };
	size_t count = 0;

	list_line(in, from, *tip, &line);
	if (!ends_at(in, &line, from))
		list_line(in, &(git_oid){ 0 }, *from, &had);
	while (count < line.count && !oidset_has(&had, &line.items[count].oid))
		count++;
	return count;
}

int rebase_merge(const struct quarantine *in, const git_oid *base, const git_oid *ours,
		 const git_oid *theirs, git_oid *out, struct dict *conflicts, struct err *e)
{
	/* No renames are sought, because the merge of the working files finds none. */
	git_merge_options options = { .version = GIT_MERGE_OPTIONS_VERSION };
	AUTO_GIT(git_tree) *a = NULL, *b = NULL, *c = NULL;
	AUTO_GIT(git_index) *merged = NULL;

	progress_note();
	if (git_oid_equal(base, ours) || git_oid_equal(base, theirs)) {
		*out = git_oid_equal(base, ours) ? *theirs : *ours;
		return 0;
	}
	if (git_tree_lookup(&a, in->repo, base) || git_tree_lookup(&b, in->repo, ours) ||
	    git_tree_lookup(&c, in->repo, theirs) ||
	    git_merge_trees(&merged, in->repo, a, b, c, &options))
		return quarantine_failed(e, "merge the commits");
	if (!git_index_has_conflicts(merged))
		return git_index_write_tree_to(out, merged, in->repo)
			       ? quarantine_failed(e, "merge the commits")
			       : 0;
	for (size_t i = 0; i < git_index_entrycount(merged); i++)
		if (git_index_entry_is_conflict(git_index_get_byindex(merged, i)))
			dict_add(conflicts, git_index_get_byindex(merged, i)->path);
	return 1;
}

/* The tree of `onto`, with what changed from `base` to `tip`. */
static int merge_commits(const struct quarantine *in, const struct rebase *r, git_oid *out,
			 struct dict *conflicts, struct err *e)
{
	git_oid base, ours, theirs;

	if (rebase_tree_of(in, &r->base, &base, e) < 0 ||
	    rebase_tree_of(in, &r->onto, &ours, e) < 0 ||
	    rebase_tree_of(in, &r->tip, &theirs, e) < 0)
		return -1;
	return rebase_merge(in, &base, &ours, &theirs, out, conflicts, e);
}

/* Moves r->onto forward by one commit. One whose changes are all there already is dropped. */
static int pick(const struct quarantine *in, struct rebase *r, struct dict *conflicts,
		struct err *e)
{
	AUTO_GIT(git_commit) *commit = NULL;
	git_oid tree, before, onto, parent = r->onto;
	int result = merge_commits(in, r, &tree, conflicts, e);

	if (result != 0)
		return result;
	if (git_commit_lookup(&commit, in->repo, &r->tip) < 0)
		return quarantine_failed(e, "read a commit");
	if (rebase_tree_of(in, &r->base, &before, e) < 0 ||
	    rebase_tree_of(in, &parent, &onto, e) < 0)
		return -1;
	if (git_oid_equal(&tree, &onto) && !git_oid_equal(&before, git_commit_tree_id(commit)))
		return 0;
	if (git_commit_create_from_ids(
		    &r->onto, in->repo, NULL, git_commit_author(commit),
		    git_commit_committer(commit), git_commit_message_encoding(commit),
		    git_commit_message_raw(commit), &tree, !git_oid_is_zero(&parent),
		    (const git_oid *[]){ &parent }) < 0)
		return quarantine_failed(e, "make a commit");
	return 0;
}

static int make_merge(const struct quarantine *in, const struct rebase *r, git_oid *out,
		      struct dict *conflicts, struct err *e)
{
	git_oid tree;

	dict_free(conflicts);
	int result = merge_commits(in, r, &tree, conflicts, e);

	if (result == 0 &&
	    git_commit_create_from_ids(out, in->repo, NULL, r->merger, r->merger, NULL, r->message,
				       &tree, 2, (const git_oid *[]){ &r->onto, &r->tip }) < 0)
		return quarantine_failed(e, "make a merge commit");
	return result;
}

int rebase_commits(const struct quarantine *in, const struct rebase *r, git_oid *out,
		   struct dict *conflicts, struct err *e)
{
	AUTO_OIDSET struct oidset line = { 0 };
	struct rebase one = { .tip = r->base, .onto = r->onto };
	int result = !list_line(in, &r->base, r->tip, &line);

	if (result && !r->merger)
		return err_set(e, 0, "the branch has had a merge since");
	for (size_t i = line.count; result == 0 && i--;) {
		one.base = one.tip;
		one.tip = line.items[i].oid;
		result = pick(in, &one, conflicts, e);
	}
	*out = one.onto;
	return result > 0 && r->merger ? make_merge(in, r, out, conflicts, e) : result;
}

git_diff *rebase_diff(const struct quarantine *in, const git_oid *from, const git_oid *to,
		      struct err *e)
{
	git_diff_options options = { GIT_DIFF_OPTIONS_VERSION, GIT_DIFF_INCLUDE_TYPECHANGE,
				     .ignore_submodules = GIT_SUBMODULE_IGNORE_NONE };
	AUTO_GIT(git_tree) *a = NULL, *b = NULL;
	git_diff *diff = NULL;

	if (git_tree_lookup(&a, in->repo, from) || git_tree_lookup(&b, in->repo, to) ||
	    git_diff_tree_to_tree(&diff, in->repo, a, b, &options))
		quarantine_failed(e, "compare two commits");
	return diff;
}
