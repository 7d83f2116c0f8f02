#include "session/worker/index/tree_view.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

enum { BRIEF_END = 500 };

int tree_view_list(const struct tree_view *v, const struct entry *entry, struct listing *out,
		   struct err *e)
{
	*out = (struct listing){ 0 };
	if (!entry_is(entry, ENTRY_DIR))
		return 0;
	const struct listing *lent =
		v->lender && !entry->live ? v->lender->list(v->lender, &entry->oid) : NULL;

	if (lent) {
		*out = (struct listing){ .items = lent->items, .count = lent->count };
		return 0;
	}
	if (!entry->live)
		return store_read_tree(v->store, &entry->oid, out, e);
	*out = node_listing(node_of(entry));
	return 0;
}

static int read_live(const struct tree_view *v, const struct node *node, uint64_t max,
		     struct buf *out, struct err *e)
{
	if (node->stamp.size > max)
		return err_set(e, EFBIG, "read %s", node->name);
	AUTO_FD int dir = node_open(v->file_index->dir, node->parent);

	if (dir < 0)
		return err_set(e, errno, "open the directory of %s", node->name);
	if (node->entry.kind == ENTRY_FILE)
		return file_read_beneath(dir, node->name, max, out, e);
	ssize_t got = readlinkat(dir, node->name, buf_reserve(out, PATH_MAX), PATH_MAX);

	if (got < 0)
		return err_set(e, errno, "read the link %s", node->name);
	buf_resize(out, out->len + (size_t)got);
	return 0;
}

int tree_view_read(const struct tree_view *v, const struct entry *entry, uint64_t max,
		   struct buf *out, struct err *e)
{
	buf_resize(out, out->len);
	if (!entry_is_blob(entry))
		return 0;
	int lent = v->lender && !entry->live && !store_has(v->store, &entry->oid)
			   ? v->lender->read(v->lender, &entry->oid, max, out, e)
			   : 0;

	if (lent)
		return lent < 0 ? -1 : 0;
	return entry->live ? read_live(v, node_of(entry), max, out, e)
			   : store_read(v->store, &entry->oid, max, out, e);
}

struct entry_ref entry_ref_of(const struct entry *entry)
{
	struct entry_ref h = { .live = entry && entry->live ? entry : NULL };

	if (entry)
		h.copy = *entry;
	h.copy.name = "";
	return h;
}

const struct entry *entry_ref_get(const struct entry_ref *h)
{
	return h->live ? h->live : h->copy.kind == ENTRY_NONE ? NULL : &h->copy;
}

int tree_view_find(const struct tree_view *v, const struct entry *top, const char *path,
		   struct entry_ref *out, struct err *e)
{
	AUTO_STRV struct strv parts = { 0 };

	strv_split(&parts, path, "/");
	*out = entry_ref_of(top);
	for (size_t i = 0; i < parts.count; i++) {
		AUTO_LISTING struct listing l = { 0 };

		if (tree_view_list(v, entry_ref_get(out), &l, e) < 0)
			return -1;
		*out = entry_ref_of(listing_find(&l, parts.items[i]));
	}
	return 0;
}

bool tree_view_same_at(const struct tree_view *v, const struct entry *one,
		       const struct entry *other, const char *path)
{
	struct entry_ref a, b;

	return tree_view_find(v, one, path, &a, &(struct err){ 0 }) == 0 &&
	       tree_view_find(v, other, path, &b, &(struct err){ 0 }) == 0 &&
	       entry_same(&a.copy, &b.copy);
}

static int visit(const struct tree_view *v, const struct pair *p, const struct comparison *c,
		 struct err *e);

static int visit_contents(const struct tree_view *v, const struct pair *dir,
			  const struct comparison *c, struct err *e)
{
	AUTO_LISTING struct listing a = { 0 }, b = { 0 }, third = { 0 };

	if (tree_view_list(v, dir->before, &a, e) < 0 || tree_view_list(v, dir->after, &b, e) < 0 ||
	    tree_view_list(v, dir->third, &third, e) < 0)
		return -1;
	for (size_t i = 0, j = 0; i < a.count || j < b.count;) {
		int order = i == a.count   ? 1
			    : j == b.count ? -1
					   : strcmp(a.items[i]->name, b.items[j]->name);
		struct pair p = { .name = order <= 0 ? a.items[i]->name : b.items[j]->name,
				  .parent = dir };

		p.before = order <= 0 ? a.items[i++] : NULL;
		p.after = order >= 0 ? b.items[j++] : NULL;
		if (entry_same(p.before, p.after))
			continue;
		AUTO_FREE char *path =
			xasprintf("%s%s%s", dir->path, *dir->path ? "/" : "", p.name);

		p.path = path;
		p.third = listing_find(&third, p.name);
		if (visit(v, &p, c, e) < 0)
			return -1;
	}
	return 0;
}

static int visit(const struct tree_view *v, const struct pair *p, const struct comparison *c,
		 struct err *e)
{
	int verdict = c->enter(c->arg, p, e);

	if (verdict != TREE_VIEW_DESCEND)
		return verdict;
	if (visit_contents(v, p, c, e) < 0)
		return -1;
	if (c->leave)
		c->leave(c->arg, p);
	return 0;
}

int tree_view_compare(const struct tree_view *v, const struct entry *before,
		      const struct entry *after, const struct entry *third,
		      const struct comparison *c, struct err *e)
{
	struct pair top = {
		.path = "", .name = "", .before = before, .after = after, .third = third
	};

	return entry_same(before, after) ? 0 : visit(v, &top, c, e);
}

json_t *tree_view_brief(const char *text)
{
	size_t length = strlen(text);

	if (length <= 2 * (size_t)BRIEF_END)
		return js_text(text);
	AUTO_FREE char *ends = xasprintf("%.*s...%s", BRIEF_END, text, text + length - BRIEF_END);

	return js_text(ends);
}

const struct entry *tree_view_as_file(const struct entry *entry)
{
	return entry_is_blob(entry) || (entry_is(entry, ENTRY_OUT) && entry->mode == OUT_LARGE)
		       ? entry
		       : NULL;
}

bool tree_view_is_git_bookkeeping(const struct pair *p)
{
	if (!p->parent || !log_in_git(p->parent->path))
		return false;
	if (strcmp(p->parent->name, ".git") == 0)
		return strcmp(p->name, "config") != 0 && strcmp(p->name, "hooks") != 0;
	return text_ends(p->name, ".sample");
}
