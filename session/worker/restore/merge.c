#include "session/worker/restore/merge.h"

#include <errno.h>
#include <git2/merge.h>
#include <string.h>

#include "base/mem.h"
#include "base/paths.h"
#include "session/policy/hold_files.h"
#include "session/worker/store/sealing.h"

enum { MERGE_MAX = 32 << 20, NOTES_MAX = 50 };

/* One name in the three trees, and what it becomes in two of them. ENTRY_NONE is nothing. */
struct three_way {
	const char *path;
	struct entry base, staged, real;
	struct entry new_base, new_real;
};

static void note(struct merge *m, const char *path, const char *what)
{
	if (m->notes.count < NOTES_MAX)
		strv_addf(&m->notes, "%s %s", path, what);
}

static struct dict_entry *conflict(struct merge *m, const char *path, const char *why)
{
	return dict_put(&m->conflicts, path, xstrdup(why), free);
}

static uint16_t merge_mode(const struct three_way *x)
{
	return x->real.kind == x->staged.kind && x->real.mode != x->base.mode ? x->real.mode
									      : x->staged.mode;
}

struct texts {
	struct buf bytes[3];
	git_merge_file_input inputs[3];
	git_merge_file_result result;
};

static void texts_free(struct texts *t)
{
	for (size_t i = 0; i < COUNT(t->bytes); i++)
		buf_free(&t->bytes[i]);
	git_merge_file_result_free(&t->result);
}

/* Returns 0 for files that are not text, or too large. */
static int merge_texts(const struct merge *m, const struct three_way *x, struct texts *t,
		       struct err *e)
{
	const struct entry *sides[] = { &x->base, &x->real, &x->staged };
	git_merge_file_options options = { .version = GIT_MERGE_FILE_OPTIONS_VERSION,
					   .our_label = "yours",
					   .their_label = "staged" };

	for (size_t i = 0; i < COUNT(sides); i++) {
		struct buf *b = &t->bytes[i];

		if (tree_view_read(m->view, sides[i], MERGE_MAX, b, e) < 0)
			return e->code == EFBIG || e->code == ENOKEY ? 0 : -1;
		if (memchr(b->data, '\0', b->len))
			return 0;
		t->inputs[i] = (git_merge_file_input){ .version = GIT_MERGE_FILE_INPUT_VERSION,
						       .ptr = b->data,
						       .size = b->len };
	}
	object_need_libgit2();
	if (git_merge_file(&t->result, &t->inputs[0], &t->inputs[1], &t->inputs[2], &options) < 0)
		return err_set(e, 0, "merge %s", x->path);
	return 1;
}

static int merge_contents(struct merge *m, struct three_way *x, struct err *e)
{
	__attribute__((cleanup(texts_free))) struct texts t = { 0 };
	struct entry merged = { .kind = ENTRY_FILE, .mode = merge_mode(x), .oid = x->real.oid };

	if (git_oid_equal(&x->real.oid, &x->base.oid)) {
		merged.oid = x->staged.oid;
	} else if (!git_oid_equal(&x->staged.oid, &x->base.oid) &&
		   !git_oid_equal(&x->staged.oid, &x->real.oid)) {
		int text = merge_texts(m, x, &t, e);

		if (text < 0)
			return -1;
		if (!text || (!t.result.automergeable && !m->markers)) {
			conflict(m, x->path,
				 text ? "the same lines have changed"
				      : "it has changed too, and is not text");
			return 0;
		}
		if (!t.result.automergeable)
			conflict(m, x->path, "it gets conflict markers")->number = 1;
		if (sealing_put(m->view->store, x->path, &x->real.oid,
				t.result.ptr ? t.result.ptr : "", t.result.len, &merged.oid, e) < 0)
			return -1;
	}
	x->new_real = merged;
	x->new_base = x->staged;
	return 0;
}

static int merge_leaf(struct merge *m, struct three_way *x, struct err *e)
{
	if (entry_same(&x->real, &x->base) || entry_same(&x->real, &x->staged)) {
		x->new_real = x->new_base = x->staged;
		return 0;
	}
	if (x->real.kind == ENTRY_FILE && x->staged.kind == ENTRY_FILE &&
	    x->base.kind != ENTRY_LINK)
		return merge_contents(m, x, e);
	conflict(m, x->path,
		 x->real.kind == ENTRY_NONE ? "it has been deleted" : "it has changed too");
	return 0;
}

static struct entry entry_named(const struct listing *l, const char *name)
{
	return entry_ref_of(listing_find(l, name)).copy;
}

/* A directory's new entries. */
struct draft {
	struct entry *entries;
	size_t count, room;
};

static void draft_free(struct draft *d)
{
	free(d->entries);
}

static void draft_add(struct draft *d, const struct entry *entry, const char *name)
{
	if (entry->kind == ENTRY_NONE)
		return;
	d->entries = xgrow(d->entries, &d->room, d->count, sizeof *d->entries);
	d->entries[d->count] = *entry;
	d->entries[d->count++].name = name;
}

static int draft_store(const struct merge *m, const struct draft *d, uint16_t mode,
		       struct entry *out, struct err *e)
{
	AUTO_FREE const struct entry **items = xcalloc(d->count + 1, sizeof(void *));

	for (size_t i = 0; i < d->count; i++)
		items[i] = &d->entries[i];
	*out = (struct entry){ .name = "", .kind = ENTRY_DIR, .mode = mode };
	return store_put_tree(m->view->store, (struct listing){ .items = items, .count = d->count },
			      &out->oid, e);
}

/* Settles one tree's directory, given what is left in it. A directory that holds anything stays. */
static int settle(const struct merge *m, const struct three_way *x, const struct entry *old,
		  const struct draft *d, struct entry *out, struct err *e)
{
	bool asked = scope_of(&m->paths, x->path) == SCOPE_INSIDE, was = old->kind == ENTRY_DIR;
	bool staged = x->staged.kind == ENTRY_DIR, added = staged && x->base.kind != ENTRY_DIR;
	uint16_t mode = was && !(asked && staged && old->mode == x->base.mode) ? old->mode
			: staged                                               ? x->staged.mode
									       : x->base.mode;

	if (d->count || (was && (staged || !asked)) || (added && asked))
		return draft_store(m, d, mode, out, e);
	if (asked && !staged)
		*out = x->staged;
	return 0;
}

static int merge_name(struct merge *m, struct three_way *x, struct err *e);

static int merge_children(struct merge *m, const struct three_way *dir,
			  const struct listing sides[3], struct draft *base, struct draft *real,
			  struct err *e)
{
	for (size_t side = 0; side < 3; side++)
		for (size_t i = 0; i < sides[side].count; i++) {
			const char *name = sides[side].items[i]->name;

			if ((side > 0 && listing_find(&sides[0], name)) ||
			    (side > 1 && listing_find(&sides[1], name)))
				continue;
			AUTO_FREE char *path =
				xasprintf("%s%s%s", dir->path, *dir->path ? "/" : "", name);
			struct three_way x = { .path = path,
					       .base = entry_named(&sides[0], name),
					       .staged = entry_named(&sides[1], name),
					       .real = entry_named(&sides[2], name) };

			if (merge_name(m, &x, e) < 0)
				return -1;
			draft_add(base, &x.new_base, name);
			draft_add(real, &x.new_real, name);
		}
	return 0;
}

static int merge_directory(struct merge *m, struct three_way *x, struct err *e)
{
	AUTO_LISTING struct listing base = { 0 }, staged = { 0 }, real = { 0 };
	__attribute__((cleanup(draft_free))) struct draft new_base = { 0 }, new_real = { 0 };

	if (x->real.kind != ENTRY_DIR && x->real.kind != ENTRY_NONE &&
	    !entry_same(&x->real, &x->base))
		return merge_leaf(m, x, e);
	if (tree_view_list(m->view, &x->base, &base, e) < 0 ||
	    tree_view_list(m->view, &x->staged, &staged, e) < 0 ||
	    tree_view_list(m->view, &x->real, &real, e) < 0 ||
	    merge_children(m, x, (struct listing[]){ base, staged, real }, &new_base, &new_real,
			   e) < 0)
		return -1;
	if (entry_is_blob(&x->staged) && new_real.count) {
		conflict(m, x->path, "it would replace a directory that holds files");
		return 0;
	}
	if (settle(m, x, &x->base, &new_base, &x->new_base, e) < 0)
		return -1;
	return settle(m, x, &x->real, &new_real, &x->new_real, e);
}

bool merge_names_git(const char *path)
{
	AUTO_BUF struct buf folded = { 0 };

	hold_files_fold(paths_last(path), &folded);
	return strcmp(folded.data, ".git") == 0;
}

static int merge_name(struct merge *m, struct three_way *x, struct err *e)
{
	enum scope scope = scope_of(&m->paths, x->path);

	x->new_base = x->base;
	x->new_real = x->real;
	if (entry_same(&x->base, &x->staged) || scope == SCOPE_OUTSIDE)
		return 0;
	if (log_in_git(x->path)) {
		if (strcmp(x->path, ".git") != 0)
			note(m, x->path, "is not applied: it is a nested repository's");
		return 0;
	}
	if (x->base.kind == ENTRY_OUT || x->staged.kind == ENTRY_OUT) {
		note(m, x->path, MERGE_LEFT_OUT);
		return 0;
	}
	if (x->base.kind == ENTRY_DIR || x->staged.kind == ENTRY_DIR)
		return merge_directory(m, x, e);
	if (!git_oid_is_zero(&m->partial))
		x->staged.oid = m->partial;
	return scope == SCOPE_INSIDE ? merge_leaf(m, x, e) : 0;
}

int merge_run(struct merge *m, struct err *e)
{
	struct three_way top = {
		.path = "", .base = m->base, .staged = m->staged, .real = m->real
	};

	if (merge_name(m, &top, e) < 0)
		return -1;
	m->new_base = top.new_base;
	m->new_real = top.new_real;
	return 0;
}

int merge_take_git(struct merge *m, struct err *e)
{
	__attribute__((cleanup(draft_free))) struct draft top = { 0 };
	AUTO_LISTING struct listing base = { 0 };
	struct entry_ref git;

	if (store_commit(m->view->store, false, e) < 0 ||
	    tree_view_list(m->view, &m->new_base, &base, e) < 0 ||
	    tree_view_find(m->view, &m->staged, ".git", &git, e) < 0)
		return -1;
	for (size_t i = 0; i < base.count; i++) {
		const char *name = base.items[i]->name;

		draft_add(&top, strcmp(name, ".git") == 0 ? &git.copy : base.items[i], name);
	}
	return draft_store(m, &top, m->new_base.mode, &m->new_base, e);
}

bool merge_is_blocked(const struct merge *m)
{
	DICT_FOREACH (conflict, &m->conflicts)
		if (!conflict->number)
			return true;
	return false;
}

void merge_free(struct merge *m)
{
	strv_free(&m->paths);
	dict_free(&m->conflicts);
	strv_free(&m->notes);
}
