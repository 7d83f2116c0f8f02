#include "session/worker/git/upstream_files.h"

#include <string.h>

#include "base/clock.h"
#include "base/mem.h"

enum { LISTED_MAX = 200000 };

void upstream_files_free(struct upstream_files *u)
{
	dict_free(&u->listings);
	*u = (struct upstream_files){ 0 };
}

/* Of several names, the last in order, which is a remote's. */
static const char *name_of(const struct repo *r, const git_oid *commit)
{
	const char *name, *best = NULL;
	struct oid_text id = oid_show(commit);
	json_t *value;

	json_object_foreach (json_object_get(r->start, "branches"), name, value)
		if (json_is_string(value) && strcmp(json_string_value(value), id.text) == 0 &&
		    (!best || strcmp(name, best) > 0))
			best = name;
	if (best)
		return refs_short(best);
	return js_is(r->start, "head", id.text) ? "the first HEAD" : NULL;
}

static void offer(struct upstream_files *u, const git_oid *head, const git_oid *commit)
{
	struct repo *r = u->repository;
	struct upstream_tip s = { .name = name_of(r, commit), .commit = *commit };
	AUTO_ANCESTRY struct ancestry a = { .odb = &r->odb };
	struct err ignored;

	for (size_t i = 0; i < u->count; i++)
		if (git_oid_equal(&u->sources[i].commit, commit))
			return;
	if (!s.name || u->count == UPSTREAM_SOURCES_MAX ||
	    repo_tree(r, commit, &s.tree, &ignored) < 0)
		return;
	ancestry_exclude(&a, head, "HEAD");
	ancestry_walk(&a, commit);
	s.rebased = a.own_count > 0;
	if (!s.rebased || (a.fork && repo_tree(r, &a.fork->oid, &s.fork, &ignored) == 0))
		u->sources[u->count++] = s;
}

void upstream_files_find(struct upstream_files *u, struct repo *r, const struct tree_view *v,
			 const struct ancestry *a)
{
	AUTO_OIDSET struct oidset visited = { 0 };
	git_oid head, first;
	struct err ignored;

	upstream_files_free(u);
	u->repository = r;
	u->view = v;
	if (!oid_parse(js_str(r->start, "head", NULL), &first) || repo_head(r, &head, &ignored) < 0)
		return;
	refs_visited(&r->refs, clock_parse(js_str(r->start, "time", NULL)), &visited);
	if ((!visited.count && git_oid_equal(&head, &first)) ||
	    repo_tree(r, &head, &u->head, &ignored) < 0)
		return;
	offer(u, &head, &head);
	offer(u, &head, &first);
	for (size_t i = visited.count; i--;)
		offer(u, &head, &visited.items[i].oid);
	for (size_t i = 0; i < a->own_count; i++)
		for (size_t k = 0; k < a->own[i]->commit.parent_count; k++)
			offer(u, &head, &a->own[i]->commit.parents[k]);
}

static void drop_listing(void *listing)
{
	listing_free(listing);
	free(listing);
}

/* The last entry's number is how many names all the listings have. */
static const struct listing *list(struct upstream_files *u, const struct entry *dir)
{
	struct listing *l = dict_value(&u->listings, oid_show(&dir->oid).text);
	int64_t held = u->listings.last ? u->listings.last->number : 0;

	if (l)
		return l;
	if (held > LISTED_MAX) {
		dict_free(&u->listings);
		held = 0;
	}
	l = xcalloc(1, sizeof *l);
	if (odb_list(&u->repository->odb, dir, l, &(struct err){ 0 }) < 0) {
		drop_listing(l);
		return NULL;
	}
	dict_put(&u->listings, oid_show(&dir->oid).text, l, drop_listing)->number =
		held + (int64_t)l->count;
	return l;
}

static bool find(struct upstream_files *u, struct entry at, const struct strv *parts,
		 struct entry *out)
{
	for (size_t i = 0; i < parts->count; i++) {
		const struct listing *l =
			at.kind == ENTRY_DIR ? list(u, &at) : &(struct listing){ 0 };
		const struct entry *found = l ? listing_find(l, parts->items[i]) : NULL;

		if (!l)
			return false;
		at = found ? *found : (struct entry){ 0 };
	}
	*out = at;
	return true;
}

static bool has(struct upstream_files *u, struct entry tree, const struct strv *parts,
		const struct entry *file)
{
	struct entry committed;

	return find(u, tree, parts, &committed) &&
	       repo_same(u->repository, u->view, &committed, file);
}

const char *upstream_files_source(void *upstream, const char *path, const struct entry *before,
				  const struct entry *after)
{
	struct upstream_files *u = upstream;
	const struct upstream_tip *end = u->sources + u->count;
	AUTO_STRV struct strv parts = { 0 };
	bool was_committed = false;

	if (u->count < 2)
		return NULL;
	strv_split(&parts, path, "/");
	if (!has(u, u->head, &parts, after))
		return NULL;
	/* Otherwise an edit has been lost, or a file that git does not track. */
	for (const struct upstream_tip *s = u->sources; s < end && !was_committed; s++)
		was_committed = has(u, s->tree, &parts, before) && !has(u, s->tree, &parts, after);
	for (const struct upstream_tip *s = u->sources; s < end && was_committed; s++)
		if (has(u, s->tree, &parts, after) &&
		    !(s->rebased && has(u, s->fork, &parts, after)))
			return s->name;
	return NULL;
}
