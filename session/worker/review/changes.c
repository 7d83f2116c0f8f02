#include "session/worker/review/changes.h"

#include <errno.h>
#include <git2/sys/hashsig.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "session/worker/review/caution.h"
#include "session/worker/review/delta.h"
#include "session/worker/store/sealing.h"

enum {
	LISTED_MAX = 2000,
	LISTED_BYTES = 512 << 10,
	FLAGGED_EXTRA = 200, /* So that a flood of files cannot bury the ones that matter. */
	MASS_DELETION = 20,
	SIMILAR_MAX = 32, /* With more deleted or added files, a rename must be exact. */
	SIMILAR_SIZE = 256 << 10,
	SIMILAR_PERCENT = 50,
};

struct change {
	char *path, *old_path;
	struct entry_ref before, after;
	bool merged; /* It is a rename's old half. */
	git_hashsig *signature;
};

struct found {
	struct change *items;
	size_t count, room, most, extra, bytes;
	int64_t total, deleted;
	bool git;
};

static void found_free(struct found *f)
{
	for (size_t i = 0; i < f->count; i++) {
		free(f->items[i].path);
		if (f->items[i].signature)
			git_hashsig_free(f->items[i].signature);
	}
	free(f->items);
}

static bool has_room(struct found *f, const char *path)
{
	if (f->count < f->most && f->bytes < LISTED_BYTES)
		return true;
	if (!f->extra || !caution_host_runs(path))
		return false;
	f->extra--;
	return true;
}

static int enter(void *arg, const struct pair *p, UNUSED struct err *e)
{
	struct found *f = arg;
	const struct entry *before = tree_view_as_file(p->before),
			   *after = tree_view_as_file(p->after);

	f->git |= strcmp(p->name, ".git") == 0;
	if (tree_view_is_git_bookkeeping(p) || (entry_is(p->before, ENTRY_OUT) && !before) ||
	    (entry_is(p->after, ENTRY_OUT) && !after))
		return TREE_VIEW_SKIP;
	if (!before && !after)
		return TREE_VIEW_DESCEND;
	f->total++;
	f->deleted += !after;
	if (has_room(f, p->path)) {
		f->items = xgrow(f->items, &f->room, f->count, sizeof *f->items);
		f->items[f->count++] = (struct change){ .path = xstrdup(p->path),
							.before = entry_ref_of(before),
							.after = entry_ref_of(after) };
		f->bytes += strlen(p->path);
	}
	return TREE_VIEW_DESCEND;
}

static bool is_deletion(const struct change *c)
{
	return !c->merged && !entry_ref_get(&c->after) && entry_is_blob(entry_ref_get(&c->before));
}

static bool is_addition(const struct change *c)
{
	return !entry_ref_get(&c->before) && entry_is_blob(entry_ref_get(&c->after));
}

static void merge(struct found *f, struct change *old, struct change *new)
{
	new->old_path = old->path;
	new->before = old->before;
	old->merged = true;
	f->total--;
	f->deleted--;
}

static void find_exact_renames(struct found *f)
{
	git_oid empty = tree_filler();

	for (struct change *old = f->items; old < f->items + f->count; old++) {
		if (!is_deletion(old) || git_oid_equal(&old->before.copy.oid, &empty))
			continue;
		for (struct change *new = f->items; new < f->items + f->count && !old->merged;
		     new ++)
			if (memcmp(&old->before.copy.oid, &new->after.copy.oid, OID_BYTES) == 0 &&
			    is_addition(new))
				merge(f, old, new);
	}
}

static git_hashsig *signature_of(const struct tree_view *v, struct change *c)
{
	AUTO_BUF struct buf bytes = { 0 };
	struct err ignored = { 0 };

	object_need_libgit2();
	if (tree_view_read(v, entry_ref_get(is_addition(c) ? &c->after : &c->before), SIMILAR_SIZE,
			   &bytes, &ignored) == 0)
		git_hashsig_create(&c->signature, bytes.data, bytes.len,
				   GIT_HASHSIG_SMART_WHITESPACE);
	return c->signature;
}

static void find_similar_renames(const struct tree_view *v, struct found *f)
{
	size_t deletions = 0, additions = 0;

	for (size_t i = 0; i < f->count; i++) {
		deletions += is_deletion(&f->items[i]);
		additions += is_addition(&f->items[i]);
	}
	if (!deletions || !additions || deletions > SIMILAR_MAX || additions > SIMILAR_MAX)
		return;
	for (size_t i = 0; i < f->count; i++)
		if (is_addition(&f->items[i]))
			signature_of(v, &f->items[i]);
	for (struct change *old = f->items; old < f->items + f->count; old++) {
		struct change *best = NULL;
		int best_score = SIMILAR_PERCENT;

		if (!is_deletion(old) || !signature_of(v, old))
			continue;
		for (struct change *new = f->items; new < f->items + f->count; new ++) {
			int score = is_addition(new) && new->signature
					    ? git_hashsig_compare(old->signature, new->signature)
					    : 0;

			if (score > best_score) {
				best = new;
				best_score = score;
			}
		}
		if (best)
			merge(f, old, best);
	}
}

struct counting {
	const struct tree_view *view;
	json_t *known, *used;
	int64_t deadline;
	bool partial;
};

static json_t *count_afresh(const struct tree_view *v, const struct change *c, bool *lasting)
{
	const struct entry *before = entry_ref_get(&c->before), *after = entry_ref_get(&c->after);
	AUTO_DELTA struct delta d = { 0 };
	struct err e = { .code = EFBIG };

	if (entry_is(before, ENTRY_OUT) || entry_is(after, ENTRY_OUT) ||
	    delta_load(&d, v, before, after, &e) < 0) {
		*lasting = false;
		return json_pack("{sb}", "large", e.code == EFBIG);
	}
	/* The file may have changed again since it was hashed. */
	*lasting = !after || sealing_matches(v->store, d.after.data, d.after.len, &after->oid);
	return delta_measure(&d);
}

static json_t *count_lines(struct counting *n, const struct change *c)
{
	AUTO_FREE char *key = xasprintf("%s%s", oid_show(&c->before.copy.oid).text,
					oid_show(&c->after.copy.oid).text);
	json_t *counts = json_incref(json_object_get(n->known, key));
	bool lasting = c->before.copy.kind != ENTRY_OUT && c->after.copy.kind != ENTRY_OUT;

	if (!lasting || (!counts && clock_ms() < n->deadline)) {
		json_decref(counts);
		counts = count_afresh(n->view, c, &lasting);
	}
	n->partial |= !counts;
	if (counts && lasting)
		json_object_set(n->used, key, counts);
	return counts;
}

static const char *letter_of(const struct change *c)
{
	uint8_t before = c->before.copy.kind, after = c->after.copy.kind;

	if (c->old_path)
		return "R";
	if (before == ENTRY_NONE || after == ENTRY_NONE)
		return before == ENTRY_NONE ? "A" : "D";
	return (before == ENTRY_LINK) != (after == ENTRY_LINK) ? "T" : "M";
}

static json_t *describe(const struct change *c, const json_t *counts, const struct authors *a)
{
	const struct entry *before = &c->before.copy, *after = &c->after.copy;
	json_t *out = json_pack("{so ss sI sI so}", "path", tree_view_brief(c->path), "status",
				letter_of(c), "added", (json_int_t)js_int(counts, "added", 0),
				"removed", (json_int_t)js_int(counts, "removed", 0), "version",
				json_sprintf("%.16s-%o", oid_show(&after->oid).text, after->mode));

	if (c->old_path)
		json_object_set_new(out, "old_path", tree_view_brief(c->old_path));
	if (js_bool(counts, "binary") || js_bool(counts, "large"))
		js_set_bool(out, js_bool(counts, "large") ? "large" : "binary", true);
	if (before->kind == ENTRY_FILE && after->kind == ENTRY_FILE &&
	    before->mode != after->mode) {
		json_object_set_new(out, "old_mode", json_sprintf("%04o", before->mode));
		json_object_set_new(out, "mode", json_sprintf("%04o", after->mode));
	}
	if (after->kind != ENTRY_NONE && caution_host_runs(c->path))
		js_set_text(out, "flag", CAUTION_HOST_RUNS);
	else if (js_bool(counts, "credential"))
		js_set_text(out, "flag", CAUTION_CREDENTIAL);
	if (c->after.live)
		js_set_text(out, "modified",
			    clock_stamp(node_of(c->after.live)->stamp.changed / 1000000).text);
	if (a)
		js_set_text(out, "by",
			    author_word(authors_of(a, c->path) | authors_of(a, c->old_path)));
	return out;
}

static int find_authors(const struct found *f, struct authors *a, struct err *e)
{
	for (size_t i = 0; i < f->count; i++)
		authors_want(a, f->items[i].path, entry_ref_get(&f->items[i].before),
			     entry_ref_get(&f->items[i].after));
	return authors_find(a, e);
}

static json_t *describe_all(const struct found *f, struct counting *n, const struct authors *a)
{
	json_t *files = json_array();
	json_int_t added = 0, removed = 0;

	for (size_t i = 0; i < f->count; i++) {
		if (f->items[i].merged)
			continue;
		AUTO_JSON json_t *counts = count_lines(n, &f->items[i]);

		added += js_int(counts, "added", 0);
		removed += js_int(counts, "removed", 0);
		json_array_append_new(files, describe(&f->items[i], counts, a));
	}
	return json_pack("{so sI sI sI}", "files", files, "file_count", (json_int_t)f->total,
			 "added", added, "removed", removed);
}

json_t *changes_list(const struct tree_view *v, const struct changes_request *request,
		     struct err *e)
{
	__attribute__((cleanup(found_free))) struct found f = { .most = LISTED_MAX,
								.extra = FLAGGED_EXTRA };

	if (tree_view_compare(v, request->before, request->after, NULL,
			      &(struct comparison){ .enter = enter, .arg = &f }, e) < 0 ||
	    (request->authors && find_authors(&f, request->authors, e) < 0))
		return NULL;
	if (f.count) {
		find_exact_renames(&f);
		find_similar_renames(v, &f);
	}
	struct counting n = { .view = v,
			      .known = *request->counted,
			      .used = json_object(),
			      .deadline = clock_ms() + request->patience_ms };
	json_t *out = describe_all(&f, &n, request->authors);

	json_decref(n.known);
	*request->counted = n.used;
	if (f.git)
		js_set_bool(out, "git", true);
	if (n.partial)
		js_set_bool(out, "partial", true);
	if (f.deleted >= MASS_DELETION)
		json_object_set_new(out, "warning",
				    json_sprintf("%lld files were deleted", (long long)f.deleted));
	return out;
}

int64_t changes_count(const struct tree_view *v, const struct entry *before,
		      const struct entry *after, json_t *paths, size_t most, struct err *e)
{
	__attribute__((cleanup(found_free))) struct found f = { .most = most };

	if (tree_view_compare(v, before, after, NULL,
			      &(struct comparison){ .enter = enter, .arg = &f }, e) < 0)
		return -1;
	for (size_t i = 0; i < f.count; i++)
		json_array_append_new(paths, tree_view_brief(f.items[i].path));
	return f.total;
}
