#include "session/worker/git/commits.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"

enum { COMMITS_LISTED = 100 };

void commits_walk(struct repo *r, struct ancestry *a)
{
	const char *name;
	json_t *value;
	git_oid head, tip;

	a->odb = &r->odb;
	if (!r->start || js_is(r->start, "head", r->head.id) ||
	    repo_head(r, &head, &(struct err){ 0 }) < 0)
		return;
	json_object_foreach (json_object_get(r->start, "branches"), name, value)
		if (oid_parse(json_string_value(value), &tip))
			ancestry_exclude(a, &tip, name);
	if (oid_parse(js_str(r->start, "head", NULL), &tip))
		ancestry_exclude(a, &tip, "HEAD");
	ancestry_walk(a, &head);
}

json_t *commits_describe(const struct repo *r, const struct ancestry *a)
{
	json_t *list = json_array();
	json_t *out =
		json_pack("{so sI}", "commits", list, "commit_count", (json_int_t)a->own_count);

	if (*r->head.branch)
		js_set_text(out, "branch", r->head.branch);
	if (*r->head.id)
		js_set_text(out, "head", r->head.id);
	if (a->cut)
		js_set_bool(out, "partial", true);
	for (size_t i = 0; i < a->own_count && i < COMMITS_LISTED; i++) {
		const struct odb_commit *c = &a->own[i]->commit;

		json_array_append_new(list,
				      json_pack("{ss so so ss}", "id",
						oid_show(&a->own[i]->oid).text, "subject",
						js_text(c->subject), "author", js_text(c->author),
						"time", clock_stamp(c->time * 1000).text));
	}
	return out;
}

static bool exclude(const struct repo *r, struct ancestry *a, const char *name)
{
	void *at = name ? json_object_iter_at(json_object_get(r->start, "branches"), name) : NULL;
	git_oid tip;

	if (!at || !repo_tip(r, name, &tip))
		return false;
	ancestry_exclude(a, &tip, json_object_iter_key(at));
	return true;
}

/* The remote's copy of it if there is one, and the local one unless HEAD is on that. */
static void exclude_default(const struct repo *r, struct ancestry *a)
{
	const json_t *branches = json_object_get(r->start, "branches");
	const char *pointer = js_str(branches, REFS_REMOTES "origin/HEAD", "");
	const char *prefix = "ref: " REFS_REMOTES "origin/";
	const char *names[] = { text_starts(pointer, prefix) ? pointer + strlen(prefix) : "main",
				"main", "master" };

	for (size_t i = 0; i < COUNT(names); i++) {
		AUTO_FREE char *remote = xasprintf(REFS_REMOTES "origin/%s", names[i]);
		AUTO_FREE char *local = xasprintf(REFS_HEADS "%s", names[i]);
		bool found = exclude(r, a, remote);

		if (!a->all.count || strcmp(names[i], r->head.branch) != 0)
			found |= exclude(r, a, local);
		if (found)
			return;
	}
}

/* An upstream that is only this branch, pushed, is the last resort. */
int commits_merge_base(struct repo *r, git_oid *out, const char **name, struct err *e)
{
	AUTO_ANCESTRY struct ancestry a = { .odb = &r->odb };
	AUTO_FREE char *upstream = refs_upstream(&r->refs, r->head.branch);
	AUTO_FREE char *same = xasprintf("/%s", r->head.branch);
	git_oid head;

	if (repo_head(r, &head, e) < 0)
		return -1;
	if (upstream && !text_ends(upstream, same))
		exclude(r, &a, upstream);
	exclude_default(r, &a);
	if (!a.all.count && !exclude(r, &a, upstream))
		return err_set(e, 0,
			       "there is no merge base: the repository had no upstream, main or "
			       "master when the session began");
	ancestry_walk(&a, &head);
	if (!a.fork || a.cut)
		return err_set(e, 0, "no merge base was found for HEAD; compare with the start");
	*out = a.fork->oid;
	*name = refs_short(a.fork->known);
	return 0;
}
