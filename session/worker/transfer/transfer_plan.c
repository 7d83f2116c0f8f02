#include "session/worker/transfer/transfer_plan.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/worker/transfer/rebase.h"
#include "session/worker/transfer/stand_ins.h"

enum { LEFT_NAMED = 10, REF_NAME_MAX = 240 };

void transfer_free(struct transfer *c)
{
	quarantine_close(&c->quarantine);
	locked_free(&c->edits);
	dotgit_free(&c->user);
	dotgit_free(&c->agent);
	free(c->common);
	json_decref(c->base_refs);
	json_decref(c->agent_refs);
	json_decref(c->user_refs);
	json_decref(c->move);
	dict_free(&c->conflicts);
	strv_free(&c->notes);
}

const char *transfer_short(const char *ref)
{
	return ref + (text_starts(ref, DOTGIT_HEADS) ? strlen(DOTGIT_HEADS) : 0);
}

struct oid_text transfer_value(const git_oid *id)
{
	return git_oid_is_zero(id) ? (struct oid_text){ "" } : oid_show(id);
}

/* Only what this code can read and write may be moved. */
static int check_head(const json_t *refs, const char *whose, struct err *e)
{
	const char *value = js_str(refs, dotgit_current(refs), NULL);

	if (!value || (strlen(value) == OID_DIGITS && oid_parse(value, &(git_oid){ 0 })))
		return 0;
	return err_set(e, 0, "%s HEAD does not lead to a SHA-1 id, and no other kind is supported",
		       whose);
}

int transfer_open(struct transfer *c, struct err *e)
{
	if (c->user.fd < 0)
		return err_set(e, 0, "the workspace is not in a git repository");
	c->edits.git = &c->user;
	c->user_refs = dotgit_refs(&c->user, e);
	if (!c->user_refs || check_head(c->user_refs, "your", e) < 0)
		return -1;
	return quarantine_open(&c->quarantine, c->view->store, c->common, e);
}

int transfer_admit(struct transfer *c, struct err *e)
{
	git_oid tip = dotgit_id(c->agent_refs, dotgit_current(c->agent_refs));
	const char *busy = dotgit_busy(&c->agent);

	if (busy)
		return err_set(e, 0, "the agent is in the middle of %s; let it finish", busy);
	if (check_head(c->agent_refs, "the agent's", e) < 0 ||
	    quarantine_offer(&c->quarantine, &c->agent, &c->user, e) < 0)
		return -1;
	c->quarantine.inspect = stand_ins_refuse;
	c->quarantine.arg = c;
	int result = quarantine_check(&c->quarantine, &tip, GIT_OBJECT_COMMIT, e);

	c->quarantine.inspect = NULL;
	quarantine_forget(&c->quarantine);
	return result;
}

void transfer_note_left(struct transfer *c, const git_oid *tip)
{
	AUTO_STRV struct strv names = { 0 };
	const char *name;
	json_t *value;

	json_object_foreach (c->agent_refs, name, value) {
		git_oid id = dotgit_id(c->agent_refs, name);

		if (names.count < LEFT_NAMED && strcmp(name, "HEAD") != 0 &&
		    !json_equal(value, json_object_get(c->base_refs, name)) &&
		    !(tip && rebase_descends(&c->quarantine, tip, &id)))
			strv_addf(&names, "%.100s", transfer_short(name));
	}
	AUTO_FREE char *list = strv_join(&names, ", ");

	c->left |= names.count > 0;
	if (names.count)
		strv_addf(&c->notes,
			  "only the branch that the agent is on is applied, and not its %s", list);
}

static bool is_below(const char *ref, const char *dir)
{
	return text_starts(ref, dir) && ref[strlen(dir)] == '/';
}

int transfer_check_name(const struct transfer *c, const char *ref, struct err *e)
{
	const char *name = transfer_short(ref), *other;
	int valid = 0;
	json_t *value;

	if (name == ref || strlen(name) > REF_NAME_MAX || strcmp(name, "@") == 0 ||
	    git_branch_name_is_valid(&valid, name) < 0 || !valid)
		return err_set(e, 0, "'%.200s' is not a valid name for a branch", name);
	json_object_foreach (c->user_refs, other, value)
		if (is_below(ref, other) || is_below(other, ref) ||
		    (strcasecmp(ref, other) == 0 && !json_object_get(c->user_refs, ref)))
			return err_set(e, 0, "your branch %.200s is in the way of the name %s",
				       transfer_short(other), name);
	return 0;
}

static bool has_as_head(struct transfer *c, const char *dir, const char *ref)
{
	AUTO_FREE char *head = dotgit_ref(&c->user, dir, "HEAD", &(struct err){ 0 });

	return head && strcmp(dir, c->user.own) != 0 && text_starts(head, DOTGIT_SYMBOLIC) &&
	       strcmp(head + strlen(DOTGIT_SYMBOLIC), ref) == 0;
}

bool transfer_is_checked_out_elsewhere(struct transfer *c, const char *ref)
{
	AUTO_STRV struct strv names = { 0 };

	dotgit_list(&c->user, "worktrees", &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *dir = xasprintf("worktrees/%s/", names.items[i]);

		if (has_as_head(c, dir, ref))
			return true;
	}
	return has_as_head(c, "", ref);
}

int transfer_update(struct transfer *c, struct ref_updates *u, const git_oid *tip, const char *verb,
		    struct err *e)
{
	AUTO_FREE char *why = xasprintf("bellglass %s %s", verb, c->session);

	u->who = c->who;
	u->why = why;
	int result = quarantine_check(&c->quarantine, tip, GIT_OBJECT_COMMIT, e) < 0
			     ? -1
			     : ref_updates_plan(u, &c->edits, e);

	u->why = NULL;
	return result;
}
