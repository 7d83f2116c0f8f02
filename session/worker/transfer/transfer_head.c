/* Moving the user's HEAD, its branch and the index: forward for an apply, and back for an undo. */
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/worker/transfer/index_update.h"
#include "session/worker/transfer/rebase.h"
#include "session/worker/transfer/transfer_plan.h"

struct heads {
	git_oid base, agent, user; /* Where the agent started, and where the two are now. */
	const char *current;       /* The ref that the user is on: a branch, or HEAD itself. */
	const char *target;        /* The one that they will be on. */
	git_oid result;
};

static bool same(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static git_oid head_of(const json_t *refs)
{
	return dotgit_id(refs, dotgit_current(refs));
}

static int check_idle(const struct transfer *c, struct err *e)
{
	const char *busy = dotgit_busy(&c->user);

	return busy ? err_set(e, 0, "you are in the middle of %s; finish that first", busy) : 0;
}

/* As in a plain session, the user ends up on a branch that the agent has switched to. */
static const char *choose_target(const struct transfer *c, const struct heads *h)
{
	const char *agents = dotgit_current(c->agent_refs);

	if (same(agents, "HEAD"))
		return rebase_descends(&c->quarantine, &h->agent, &h->base) ? h->current : agents;
	return same(agents, dotgit_current(c->base_refs)) ? h->current : agents;
}

static int rebase_on_users(struct transfer *c, struct heads *h, struct err *e)
{
	AUTO_FREE char *message = xasprintf("Merge session %s\n", c->session);
	AUTO_GIT(git_signature) *merger = NULL;

	if (git_signature_now(&merger, c->who.name, c->who.email) < 0)
		return quarantine_failed(e, "sign a merge");
	strv_add(&c->notes, "your HEAD has moved meanwhile, so the commits go on top of it");
	return rebase_commits(&c->quarantine,
			      &(struct rebase){ h->base, h->agent, h->user, merger, message },
			      &h->result, &c->conflicts, e);
}

/* Returns 1 for conflicts. */
static int find_result(struct transfer *c, struct heads *h, struct err *e)
{
	const struct quarantine *in = &c->quarantine;

	h->result = h->agent;
	if (git_oid_equal(&h->user, &h->base) ||
	    (rebase_descends(in, &h->user, &h->base) && rebase_descends(in, &h->agent, &h->user)))
		return 0;
	if (!git_oid_equal(&h->user, &h->agent) && !rebase_descends(in, &h->agent, &h->base))
		return err_set(e, 0,
			       "the agent has rewritten or left the history that it started from, "
			       "and your HEAD has moved too");
	if (!rebase_descends(in, &h->user, &h->agent))
		return rebase_on_users(c, h, e);
	h->result = h->user;
	return 0;
}

/* No commit leaves a branch unless the agent saw it there and took it off. */
static int check_target(struct transfer *c, const struct heads *h, struct err *e)
{
	git_oid old = dotgit_id(c->user_refs, h->target), seen = dotgit_id(c->base_refs, h->target);
	const char *name = transfer_short(h->target);
	bool switches = !same(h->target, h->current);

	if (switches && same(h->target, "HEAD"))
		return 0;
	if (switches && transfer_check_name(c, h->target, e) < 0)
		return -1;
	if (switches && transfer_is_checked_out_elsewhere(c, h->target))
		return err_set(e, 0, "the agent's branch %s is checked out in another worktree",
			       name);
	if (text_starts(js_str(c->user_refs, h->target, ""), DOTGIT_SYMBOLIC) && switches)
		return err_set(e, 0, "your branch %s is a symbolic ref", name);
	if (rebase_descends(&c->quarantine, &h->result, &old))
		return 0;
	if (switches && !(git_oid_equal(&old, &seen) && git_oid_equal(&h->result, &h->agent)))
		return err_set(e, 0, "your branch %s has commits that the agent's lacks", name);
	strv_addf(&c->notes, "the agent rewrote history: commit %.10s is no longer on %s",
		  oid_show(&old).text, name);
	return 0;
}

/* Puts HEAD on h->target, at h->result. `branch` may be another that changes instead. */
static int move_head(struct transfer *c, const struct heads *h, const struct ref_update *branch,
		     const char *verb, struct err *e)
{
	AUTO_FREE char *symbolic = xasprintf(DOTGIT_SYMBOLIC "%s", h->target);
	struct oid_text value = transfer_value(&h->result);
	bool detached = same(h->target, "HEAD");
	struct ref_updates u = { .head = { "HEAD", detached ? value.text : symbolic, h->user,
					   h->result } };

	if (branch)
		u.branch = *branch;
	else if (!detached)
		u.branch = (struct ref_update){ h->target, value.text,
						dotgit_id(c->user_refs, h->target), h->result };
	if (!same(h->target, h->current))
		strv_addf(&c->notes, "HEAD moves from %s to %s", transfer_short(h->current),
			  detached ? value.text : transfer_short(h->target));
	return transfer_update(c, &u, &h->result, verb, e);
}

static int find_trees(struct transfer *c, const struct heads *h, struct err *e)
{
	return rebase_tree_of(&c->quarantine, &h->user, &c->from, e) < 0
		       ? -1
		       : rebase_tree_of(&c->quarantine, &h->result, &c->to, e);
}

/* Both of its trees are kept, so that an undo can tell what the user had added. */
static int move_index(struct transfer *c, struct index_update *index, struct err *e)
{
	int result = index_update_plan(index, &c->quarantine, &c->edits, &c->conflicts, e);

	if (result != 0 || git_oid_equal(&index->before, &index->after))
		return result;
	if (quarantine_check(&c->quarantine, &index->before, GIT_OBJECT_TREE, e) < 0)
		return -1;
	return quarantine_check(&c->quarantine, &index->after, GIT_OBJECT_TREE, e);
}

static json_t *describe(const struct transfer *c, const struct heads *h,
			const struct index_update *index)
{
	git_oid old = same(h->target, "HEAD") ? h->user : dotgit_id(c->user_refs, h->target);

	return json_pack("{ss ss ss ss ss ss ss}", "ref", h->target, "left", h->current, "old",
			 transfer_value(&old).text, "parent", transfer_value(&h->user).text, "new",
			 transfer_value(&h->result).text, "index_before",
			 oid_show(&index->before).text, "index_after",
			 oid_show(&index->after).text);
}

static int plan_apply(struct transfer *c, struct heads *h, struct err *e)
{
	int result = find_result(c, h, e);

	if (result != 0 || (git_oid_equal(&h->result, &h->user) && same(h->target, h->current)))
		return result;
	if (check_idle(c, e) < 0 || check_target(c, h, e) < 0 || find_trees(c, h, e) < 0)
		return -1;
	struct index_update index = { .from = c->from, .to = c->to };

	if ((result = move_index(c, &index, e)) != 0)
		return result;
	c->commits = rebase_count(&c->quarantine, &h->user, &h->result);
	c->move = describe(c, h, &index);
	return move_head(c, h, NULL, "apply", e);
}

int transfer_apply(struct transfer *c, struct err *e)
{
	struct heads h = { .base = head_of(c->base_refs), .agent = head_of(c->agent_refs) };

	if (!c->agent_refs || json_equal(c->agent_refs, c->base_refs))
		return 0;
	if (c->user.fd < 0) {
		strv_add(&c->notes,
			 "the agent's repository is not applied: the workspace has none");
		c->left = true;
		return 0;
	}
	if (transfer_open(c, e) < 0 || transfer_admit(c, e) < 0)
		return -1;
	h.user = head_of(c->user_refs);
	h.current = dotgit_current(c->user_refs);
	h.target = choose_target(c, &h);
	transfer_note_left(c, &h.agent);
	if (git_oid_is_zero(&h.agent) ||
	    (git_oid_equal(&h.agent, &h.base) && same(h.target, h.current)))
		return 0;
	return plan_apply(c, &h, e) < 0 ? -1 : 0;
}

static int undo_branch(struct transfer *c, const json_t *move, struct err *e)
{
	const char *ref = js_str(move, "ref", "");
	struct ref_updates u = { .branch = { .name = ref, .value = "" } };

	if (!json_object_get(c->user_refs, ref))
		return 0;
	if (!js_is(c->user_refs, ref, js_str(move, "new", "")) ||
	    same(ref, dotgit_current(c->user_refs)) || transfer_is_checked_out_elsewhere(c, ref)) {
		strv_addf(&c->notes, "branch %s stays: it has moved or is checked out",
			  transfer_short(ref));
		return 0;
	}
	strv_addf(&c->notes, "branch %s is removed", transfer_short(ref));
	c->move = json_pack("{ss}", "ref", ref);
	return transfer_update(c, &u, &(git_oid){ 0 }, "undo", e);
}

/* Where the branch goes without what was applied. Returns 1 for conflicts. */
static int find_undone(struct transfer *c, const json_t *move, struct heads *h, struct err *e)
{
	git_oid applied = dotgit_id(move, "new"), parent = dotgit_id(move, "parent");
	git_oid old = dotgit_id(move, "old");

	h->result = git_oid_equal(&applied, &parent) ? h->user : parent;
	if (git_oid_equal(&h->user, &applied) || git_oid_equal(&h->user, &h->result))
		return 0;
	if (!rebase_descends(&c->quarantine, &h->user, &applied) ||
	    !(git_oid_is_zero(&old) || git_oid_equal(&old, &parent)))
		return err_set(e, 0, "%s has changed too much since the apply",
			       transfer_short(h->current));
	strv_addf(&c->notes,
		  "your later commits are made again without the agent's; they were at %.10s",
		  oid_show(&h->user).text);
	return rebase_commits(&c->quarantine,
			      &(struct rebase){ applied, h->user, parent, NULL, NULL }, &h->result,
			      &c->conflicts, e);
}

/* `git gc` may have removed the trees of the index, since nothing refers to them. */
static struct index_update index_undone(struct transfer *c, const json_t *move)
{
	struct index_update kept = { .from = dotgit_id(move, "index_after"),
				     .to = dotgit_id(move, "index_before") };
	bool there = git_oid_equal(&kept.from, &kept.to) ||
		     (git_odb_exists(c->quarantine.all, &kept.from) &&
		      git_odb_exists(c->quarantine.all, &kept.to));

	return there ? kept : (struct index_update){ .from = c->from, .to = c->to };
}

/* Whether HEAD can go back to where the apply switched from, with no change to the files. */
static bool can_switch_back(struct transfer *c, const json_t *move, const struct heads *h)
{
	const char *left = js_str(move, "left", "");
	git_oid at = dotgit_id(same(left, "HEAD") ? move : c->user_refs,
			       same(left, "HEAD") ? "parent" : left);

	return !same(left, h->current) && git_oid_equal(&at, &h->result) &&
	       !transfer_is_checked_out_elsewhere(c, left);
}

static int undo_head(struct transfer *c, const json_t *move, struct heads *h, struct err *e)
{
	git_oid applied = dotgit_id(move, "new"), parent = dotgit_id(move, "parent");
	struct ref_update restored = { same(h->current, "HEAD") ? NULL : h->current,
				       js_str(move, "old", ""), h->user, dotgit_id(move, "old") };
	int result = check_idle(c, e) < 0 ? -1 : find_undone(c, move, h, e);

	if (result != 0 || find_trees(c, h, e) < 0)
		return result ? result : -1;
	struct index_update index = index_undone(c, move);
	bool back = can_switch_back(c, move, h);

	if (!back && git_oid_equal(&h->result, &h->user))
		return 0;
	if (!back && !git_oid_is_zero(&restored.to) && !git_oid_equal(&restored.to, &parent))
		return err_set(e, 0, "%s has moved since the apply left it",
			       transfer_short(js_str(move, "left", "")));
	if ((result = move_index(c, &index, e)) != 0)
		return result;
	h->target = back ? js_str(move, "left", "") : h->current;
	c->commits = rebase_count(&c->quarantine, &parent, &applied);
	c->move = json_pack("{ss}", "ref", h->current);
	return move_head(c, h, back ? &restored : NULL, "undo", e);
}

int transfer_undo(struct transfer *c, const json_t *move, struct err *e)
{
	const char *ref = js_str(move, "ref", "");

	if (!move || transfer_open(c, e) < 0)
		return move ? -1 : 0;
	if (!json_object_get(move, "left"))
		return undo_branch(c, move, e);
	struct heads h = { .user = head_of(c->user_refs), .current = dotgit_current(c->user_refs) };

	if (same(h.current, ref))
		return undo_head(c, move, &h, e) < 0 ? -1 : 0;
	if (same(js_str(c->user_refs, ref, ""), js_str(move, "old", "")))
		return 0;
	return err_set(e, 0, "the commits were applied to %s, so check that out first",
		       transfer_short(ref));
}

int transfer_reset(struct transfer *c, const json_t *refs, struct err *e)
{
	if (transfer_open(c, e) < 0)
		return -1;
	const char *busy = dotgit_busy(&c->user);
	struct heads h = { .user = head_of(c->user_refs),
			   .current = dotgit_current(c->user_refs),
			   .target = dotgit_current(refs),
			   .result = head_of(refs) };
	struct index_update index = { .reset = true };

	if (busy)
		return err_set(e, 0, "the agent is in the middle of %s", busy);
	if (((!same(h.target, "HEAD") || git_oid_is_zero(&h.result)) &&
	     transfer_check_name(c, h.target, e) < 0) ||
	    rebase_tree_of(&c->quarantine, &h.result, &index.to, e) < 0 ||
	    index_update_plan(&index, &c->quarantine, &c->edits, &c->conflicts, e) < 0)
		return -1;
	return move_head(c, &h, NULL, "rollback", e);
}
