#include "session/worker/review/changes.h"

#include <errno.h>
#include <git2/sys/hashsig.h>
#include <string.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/paths.h"
#include "session/worker/review/caution.h"
#include "session/worker/review/delta.h"
#include "session/worker/review/dependencies.h"
#include "session/worker/review/flag.h"
#include "session/worker/store/sealing.h"

enum {
	LISTED_MAX = 2000,
	LISTED_BYTES = 512 << 10,
	FOLDED_MAX = 1000,   /* Beside those, so that build output takes no room from the rest. */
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
	enum fold fold; /* By its path. It is still shown if it turns out to have a flag. */
	const char *source;
};

struct quota {
	size_t files, bytes;
};

struct found {
	struct change *items;
	size_t count, room;
	struct quota plain, folded, flagged; /* What may still be listed. */
	int64_t total, deleted, flagged_unlisted, folds[FOLDS];
	bool git;
	struct folding *folding; /* May be NULL. */
	struct dict manifests;   /* The names of those that have changed. */
};

static void found_free(struct found *f)
{
	for (size_t i = 0; i < f->count; i++) {
		free(f->items[i].path);
		if (f->items[i].signature)
			git_hashsig_free(f->items[i].signature);
	}
	free(f->items);
	dict_free(&f->manifests);
}

static bool take(struct quota *q, const char *path)
{
	if (!q->files || q->bytes < strlen(path))
		return false;
	q->files--;
	q->bytes -= strlen(path);
	return true;
}

static bool has_room(struct found *f, const struct change *c)
{
	if (take(c->fold ? &f->folded : &f->plain, c->path))
		return true;
	if (!f->folding || !flag_is_likely(c->path))
		return false;
	if (take(&f->flagged, c->path))
		return true;
	f->flagged_unlisted++;
	return false;
}

static enum fold fold_of(struct folding *g, struct change *c)
{
	if (g->upstream)
		c->source = g->upstream(g->arg, c->path, entry_ref_get(&c->before),
					entry_ref_get(&c->after));
	if (c->source)
		return FOLD_UPSTREAM;
	if (fold_is_ignored(g, c->path))
		return FOLD_IGNORED;
	return fold_is_generated(g, c->path) ? FOLD_GENERATED : FOLD_NONE;
}

static void add_change(struct found *f, const char *path, const struct entry *before,
		       const struct entry *after)
{
	struct change c = { .path = xstrdup(path),
			    .before = entry_ref_of(before),
			    .after = entry_ref_of(after) };

	c.fold = f->folding ? fold_of(f->folding, &c) : FOLD_NONE;
	f->total++;
	f->deleted += !after && c.fold != FOLD_UPSTREAM;
	if (f->folding && !c.fold && dependencies_is_manifest(path))
		dict_add(&f->manifests, paths_last(path));
	if (has_room(f, &c)) {
		f->items = xgrow(f->items, &f->room, f->count, sizeof c);
		f->items[f->count++] = c;
	} else {
		f->folds[c.fold]++;
		free(c.path);
	}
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
	if (before || after)
		add_change(f, p->path, before, after);
	return TREE_VIEW_DESCEND;
}

/* A folded file is no half of a rename, which would take the other half with it. */
static bool is_deletion(const struct change *c)
{
	return !c->merged && !c->fold && !entry_ref_get(&c->after) &&
	       entry_is_blob(entry_ref_get(&c->before));
}

static bool is_addition(const struct change *c)
{
	return !c->fold && !entry_ref_get(&c->before) && entry_is_blob(entry_ref_get(&c->after));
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

	json_t *counts = delta_measure(&d);

	/* Under its old name, it may not have been a manifest. */
	flag_inspect(counts, c->path, c->old_path ? "" : buf_text(&d.before), &d.after);
	return counts;
}

static json_t *count_lines(struct counting *n, const struct change *c)
{
	bool manifest = dependencies_is_manifest(c->path);
	AUTO_FREE char *key = xasprintf("%s%s%s%s", oid_show(&c->before.copy.oid).text,
					oid_show(&c->after.copy.oid).text, c->old_path ? "/" : "",
					manifest ? paths_last(c->path) : "");
	json_t *counts = json_incref(json_object_get(n->known, key));
	bool lasting = c->before.copy.kind != ENTRY_OUT && c->after.copy.kind != ENTRY_OUT;

	if (!lasting || (!counts && (manifest || clock_ms() < n->deadline))) {
		json_decref(counts);
		counts = count_afresh(n->view, c, &lasting);
	}
	n->partial |= !counts;
	if (counts && lasting)
		json_object_set_nocheck(n->used, key, counts);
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
	if (c->after.live)
		js_set_text(out, "modified",
			    clock_stamp(node_of(c->after.live)->stamp.changed / 1000000).text);
	if (c->fold == FOLD_IGNORED)
		js_set_bool(out, "ignored", true);
	if (c->source)
		js_set_text(out, "source", c->source);
	else if (a)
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

/* Git ignores these, but they are no build output. */
static bool is_for_secrets(const struct found *f, const struct change *c)
{
	const struct store *store = f->folding->now.view->store;

	return sealing_is_sealed(store, &c->before.copy.oid) ||
	       (mask_config_formats(&sealing_config(store)->masks, c->path) &&
		!mask_in_dependency(c->path));
}

/* Gives a file its flag or its fold, and returns the fold. */
static enum fold judge(const struct found *f, const struct change *c, const json_t *counts,
		       json_t *file)
{
	const char *manifest = c->fold == FOLD_GENERATED ? dependencies_manifest_of(c->path) : NULL;
	bool deleted = c->after.copy.kind == ENTRY_NONE;
	bool alone = manifest && !dict_get(&f->manifests, manifest);
	AUTO_FREE char *flag = flag_of(c->path, deleted, counts);

	if (!flag && c->fold == FOLD_IGNORED && is_for_secrets(f, c))
		flag = xstrdup(CAUTION_SECRETS);
	if (flag || alone)
		js_set_text(file, "flag", flag ? flag : CAUTION_LOCK);
	else if (c->fold)
		js_set_text(file, "fold", fold_word(c->fold));
	return flag || alone ? FOLD_NONE : c->fold;
}

static void add_to(json_t *object, const char *key, int64_t more)
{
	js_set_int(object, key, js_int(object, key, 0) + more);
}

static void add_lines(json_t *totals, const json_t *counts)
{
	add_to(totals, "added", js_int(counts, "added", 0));
	add_to(totals, "removed", js_int(counts, "removed", 0));
}

static json_t *describe_all(struct found *f, struct counting *n, const struct authors *a)
{
	json_t *files = json_array();
	json_t *out = json_pack("{so sI si si}", "files", files, "file_count", (json_int_t)f->total,
				"added", 0, "removed", 0);
	AUTO_JSON json_t *folded = json_pack("{si si}", "added", 0, "removed", 0);

	for (const struct change *c = f->items; c < f->items + f->count; c++) {
		if (c->merged)
			continue;
		AUTO_JSON json_t *counts = count_lines(n, c);
		json_t *file = describe(c, counts, a);
		enum fold fold = judge(f, c, counts, file);

		f->folds[fold]++;
		add_lines(out, counts);
		if (fold)
			add_lines(folded, counts);
		json_array_append_new(files, file);
	}
	for (enum fold fold = FOLD_NONE + 1; fold < FOLDS; fold++) {
		if (!f->folds[fold])
			continue;
		js_set_int(folded, fold_word(fold), f->folds[fold]);
		add_to(folded, "files", f->folds[fold]);
		json_object_set(out, "folded", folded);
	}
	return out;
}

json_t *changes_list(const struct tree_view *v, const struct changes_request *request,
		     struct err *e)
{
	__attribute__((cleanup(found_free))) struct found f = {
		.plain = { LISTED_MAX, LISTED_BYTES },
		.folded = { FOLDED_MAX, LISTED_BYTES / 2 },
		.flagged = { FLAGGED_EXTRA, LISTED_BYTES / 2 },
		.folding = request->folding,
	};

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
	if (f.flagged_unlisted)
		json_object_set_new(
			out, "warning",
			json_sprintf("%lld files that may run on your host are not listed",
				     (long long)f.flagged_unlisted));
	else if (f.deleted >= MASS_DELETION)
		json_object_set_new(out, "warning",
				    json_sprintf("%lld files were deleted", (long long)f.deleted));
	return out;
}

int64_t changes_count(const struct tree_view *v, const struct entry *before,
		      const struct entry *after, json_t *paths, size_t most, struct err *e)
{
	__attribute__((cleanup(found_free))) struct found f = { .plain = { most, LISTED_BYTES } };

	if (tree_view_compare(v, before, after, NULL,
			      &(struct comparison){ .enter = enter, .arg = &f }, e) < 0)
		return -1;
	for (size_t i = 0; i < f.count; i++)
		json_array_append_new(paths, tree_view_brief(f.items[i].path));
	return f.total;
}
