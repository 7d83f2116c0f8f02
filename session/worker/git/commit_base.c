#include "session/worker/git/commit_base.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "base/text.h"

#define LFS_POINTER "version https://git-lfs"

enum { CONVERTED_MAX = 1 << 20, ENTRIES_MAX = 2000000 };

struct making {
	struct commit_base *base;
	const struct commit_base_request *request;
	size_t entries;
	bool sparse;
};

/* One path: in the commit, in the workspace, and at the start. Any may be NULL. */
struct sides {
	const char *path;
	const struct entry *committed, *live, *first;
	unsigned depth;
};

bool commit_base_lacks_crlf(const struct buf *committed, const struct buf *checked_out)
{
	const char *end = strchr(buf_text(checked_out), '\n');

	return end && end > checked_out->data && end[-1] == '\r' &&
	       strcspn(buf_text(committed), "\r") == committed->len;
}

static void add_crlf(struct buf *text)
{
	struct buf out = { 0 };

	for (size_t i = 0; i < text->len; i++) {
		if (text->data[i] == '\n')
			buf_putc(&out, '\r');
		buf_putc(&out, text->data[i]);
	}
	buf_free(text);
	*text = out;
}

static const struct listing *lend_listing(const struct tree_lender *lender, const git_oid *oid)
{
	const struct commit_base *b = (const struct commit_base *)lender;

	return b->listings.count ? dict_value(&b->listings, oid_show(oid).text) : NULL;
}

static int lend_blob(const struct tree_lender *lender, const git_oid *oid, uint64_t max,
		     struct buf *out, struct err *e)
{
	const struct commit_base *b = (const struct commit_base *)lender;
	const git_oid *source = dict_value(&b->blobs, oid_show(oid).text);
	AUTO_BUF struct buf bytes = { 0 };

	if (!dict_get(&b->blobs, oid_show(oid).text))
		return 0;
	if (odb_read(&b->repository->odb, source ? source : oid, GIT_OBJECT_BLOB, max, &bytes, e) <
	    0)
		return -1;
	if (source)
		add_crlf(&bytes);
	buf_add(out, buf_text(&bytes), bytes.len);
	return 1;
}

void commit_base_open(struct commit_base *b, struct repo *r)
{
	*b = (struct commit_base){ .lender = { lend_listing, lend_blob }, .repository = r };
}

void commit_base_clear(struct commit_base *b)
{
	dict_free(&b->listings);
	dict_free(&b->blobs);
}

static void drop_listing(void *listing)
{
	listing_free(listing);
	free(listing);
}

static bool is_untouched(const struct sides *s)
{
	return entry_same(s->live, s->first);
}

static bool points_to(const struct buf *pointer, const struct entry *live)
{
	AUTO_FREE char *size = xasprintf("\nsize %" PRIu64 "\n", node_of(live)->stamp.size);

	return text_starts(buf_text(pointer), LFS_POINTER) && strstr(pointer->data, size);
}

/* What a checkout does to a file, as far as the file at the start tells. */
static const struct entry *check_out(struct making *m, const struct sides *s, struct entry *made)
{
	AUTO_BUF struct buf committed = { 0 }, first = { 0 };
	struct err ignored;

	if (!s->live || s->live->kind != ENTRY_FILE || made->kind != ENTRY_FILE)
		return made;
	if (entry_git_mode(made) == entry_git_mode(s->live))
		made->mode = s->live->mode;
	if (odb_read(&m->base->repository->odb, &made->oid, GIT_OBJECT_BLOB, CONVERTED_MAX,
		     &committed, &ignored) < 0)
		return made;
	if (is_untouched(s) && points_to(&committed, s->live))
		return s->live;
	if (tree_view_read(m->request->view, s->first, CONVERTED_MAX, &first, &ignored) < 0 ||
	    !commit_base_lacks_crlf(&committed, &first))
		return made;
	add_crlf(&committed);
	made->oid = object_hash(GIT_OBJECT_BLOB, buf_text(&committed), committed.len);
	dict_put(&m->base->blobs, oid_show(&made->oid).text,
		 xmemdup(&s->committed->oid, sizeof(git_oid)), free);
	return entry_same(made, s->live) ? s->live : made;
}

/* Whether git would say nothing of this path, or else it cannot be compared. */
static bool is_shared(struct making *m, const struct sides *s)
{
	const struct commit_base_request *r = m->request;

	if (!s->live)
		return entry_is(s->committed, ENTRY_OUT) || (m->sparse && !s->first);
	if (s->live->kind == ENTRY_OUT || entry_is(s->committed, ENTRY_OUT) ||
	    strcmp(s->live->name, ".git") == 0)
		return true;
	if (s->live->kind == ENTRY_DIR)
		return s->committed && git_oid_equal(&s->committed->oid, &s->live->oid) &&
		       s->committed->kind == ENTRY_DIR && s->depth;
	if (!s->committed)
		return r->is_ignored(r->arg, s->path);
	return repo_same(m->base->repository, r->view, s->committed, s->live);
}

static int make_directory(struct making *m, const struct sides *s, struct entry *made,
			  struct err *e);

/* *out becomes the live entry, `made`, or NULL. */
static int make_entry(struct making *m, const struct sides *s, struct entry *made,
		      const struct entry **out, struct err *e)
{
	if (is_shared(m, s)) {
		*out = s->live;
		return 0;
	}
	if (s->committed && entry_is_blob(s->committed)) {
		*made = *s->committed;
		*out = check_out(m, s, made);
		dict_add(&m->base->blobs, oid_show(&made->oid).text);
		return 0;
	}
	if (!s->committed && !entry_is(s->live, ENTRY_DIR)) {
		*out = NULL;
		return 0;
	}
	int differs = make_directory(m, s, made, e);

	*out = differs ? made : s->live;
	return differs < 0 ? -1 : 0;
}

/* Keeps a listing under a name that no object has. Takes the committed one, for its names. */
static void keep(struct making *m, struct listing *l, struct listing *committed, struct entry *made)
{
	AUTO_FREE char *label = xasprintf("directory %zu", m->base->listings.count);

	l->owned[2] = mem_take(&committed->owned[2]);
	made->oid = object_hash(GIT_OBJECT_TAG, label, strlen(label));
	dict_put(&m->base->listings, oid_show(&made->oid).text, xmemdup(l, sizeof *l),
		 drop_listing);
	*l = (struct listing){ 0 };
}

/* Returns 0 if it is the same as the live one, which the top never is. */
static int make_directory(struct making *m, const struct sides *s, struct entry *made,
			  struct err *e)
{
	AUTO_LISTING struct listing a = { 0 }, b = { 0 }, first = { 0 };
	bool differs = !entry_is(s->live, ENTRY_DIR) || !s->depth;

	if (odb_list(&m->base->repository->odb, s->committed, &a, e) < 0 ||
	    tree_view_list(m->request->view, s->live, &b, e) < 0 ||
	    tree_view_list(m->request->view, s->first, &first, e) < 0)
		return -1;
	if ((m->entries += a.count) > ENTRIES_MAX || s->depth > TREE_DEPTH_MAX)
		return err_set(e, 0, "that commit has too many files to be compared with");
	struct entry *entries = xcalloc(a.count + b.count + 1, sizeof *entries);
	const struct entry **items = xcalloc(a.count + b.count + 1, sizeof(void *));
	AUTO_LISTING struct listing l = { .items = items, .owned = { entries, items } };

	for (size_t i = 0, j = 0; i < a.count || j < b.count;) {
		int order = i == a.count   ? 1
			    : j == b.count ? -1
					   : strcmp(a.items[i]->name, b.items[j]->name);
		const char *name = order <= 0 ? a.items[i]->name : b.items[j]->name;
		AUTO_FREE char *path = xasprintf("%s%s%s", s->path, s->depth ? "/" : "", name);
		struct sides child = { path, order <= 0 ? a.items[i++] : NULL,
				       order >= 0 ? b.items[j++] : NULL, listing_find(&first, name),
				       s->depth + 1 };

		if (make_entry(m, &child, &entries[l.count], &items[l.count], e) < 0)
			return -1;
		entries[l.count].name = name;
		differs |= items[l.count] != child.live;
		l.count += items[l.count] != NULL;
	}
	*made = (struct entry){ .name = "",
				.kind = ENTRY_DIR,
				.mode = entry_is(s->live, ENTRY_DIR) ? s->live->mode : 0755 };
	if (differs)
		keep(m, &l, &a, made);
	return differs;
}

int commit_base_make(struct commit_base *b, const struct commit_base_request *request,
		     struct entry *out, struct err *e)
{
	struct making m = { .base = b, .request = request };
	struct entry committed;
	struct stat st;

	commit_base_clear(b);
	m.sparse = fstatat(b->repository->refs.own, "info/sparse-checkout", &st,
			   AT_SYMLINK_NOFOLLOW) == 0;
	if (repo_tree(b->repository, &request->commit, &committed, e) < 0)
		return -1;
	struct sides top = { "", &committed, &request->view->file_index->top->entry,
			     &request->first, 0 };

	return make_directory(&m, &top, out, e) < 0 ? -1 : 0;
}
