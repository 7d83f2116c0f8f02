#include "session/worker/transfer/dotgit.h"

#include <fcntl.h>
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "base/text.h"
#include "session/worker/restore/reftable.h"
#include "session/worker/store/progress.h"

#define STASH "refs/stash"

enum { FILE_MAX = 256 << 20, HELD_MAX = 1 << 30, REFS_MAX = 20000, REF_DEPTH_MAX = 32 };

void dotgit_free(struct dotgit *g)
{
	fd_drop(&g->fd);
	dict_free(&g->read);
}

static struct entry find(const struct dotgit *g, const char *path)
{
	struct entry_ref found;

	return tree_view_find(g->view, &g->tree, path, &found, &(struct err){ 0 }) < 0
		       ? (struct entry){ 0 }
		       : found.copy;
}

bool dotgit_has(const struct dotgit *g, const char *dir, const char *path)
{
	AUTO_FREE char *whole = xasprintf("%s%s", dir, path);

	if (g->fd < 0)
		return g->view && find(g, whole).kind != ENTRY_NONE;
	AUTO_FD int fd = file_open_beneath(g->fd, *whole ? whole : ".", O_PATH, 0);

	return fd >= 0;
}

static void drop_bytes(void *bytes)
{
	if (bytes)
		buf_free(bytes);
	free(bytes);
}

/* Returns 1, or 0 if no file is there. */
static int load(const struct dotgit *g, const char *path, struct buf *out, struct err *e)
{
	struct stat st;

	if (g->fd < 0) {
		struct entry file = find(g, path);

		if (file.kind == ENTRY_NONE || file.kind == ENTRY_DIR)
			return 0;
		if (file.kind != ENTRY_FILE)
			return err_set(e, 0, "git's %s is not a plain file", path);
		return tree_view_read(g->view, &file, FILE_MAX, out, e) < 0 ? -1 : 1;
	}
	if (fstatat(g->fd, path, &st, AT_SYMLINK_NOFOLLOW) < 0 ? errno == ENOENT || errno == ENOTDIR
							       : S_ISDIR(st.st_mode))
		return 0;
	return file_read_beneath(g->fd, path, FILE_MAX, out, e) < 0 ? -1 : 1;
}

int dotgit_read(struct dotgit *g, const char *dir, const char *path, const struct buf **out,
		struct err *e)
{
	AUTO_FREE char *whole = xasprintf("%s%s", dir, path);
	AUTO_BUF struct buf bytes = { 0 };

	*out = dict_value(&g->read, whole);
	if (dict_get(&g->read, whole))
		return 0;
	int64_t held = g->read.last ? g->read.last->number : 0;
	int found =
		held > HELD_MAX ? err_set(e, EFBIG, "read the refs") : load(g, whole, &bytes, e);

	if (found < 0)
		return -1;
	struct buf *kept = found ? xcalloc(1, sizeof *kept) : NULL;

	if (kept)
		buf_add(kept, buf_text(&bytes), bytes.len);
	dict_put(&g->read, whole, kept, drop_bytes)->number = held + (int64_t)bytes.len;
	*out = kept;
	return 0;
}

void dotgit_assume(struct dotgit *g, const char *path, const struct buf *bytes)
{
	struct buf *kept = bytes ? xcalloc(1, sizeof *kept) : NULL;

	if (kept)
		buf_add(kept, buf_text(bytes), bytes->len);
	dict_put(&g->read, path, kept, drop_bytes);
}

void dotgit_list(const struct dotgit *g, const char *path, struct strv *out)
{
	AUTO_FD int fd = g->fd < 0 ? -1 : dir_open_beneath(g->fd, path);
	AUTO_LISTING struct listing l = { 0 };

	if (fd >= 0)
		dir_list(fd, out);
	if (g->fd >= 0)
		return;
	struct entry dir = find(g, path);

	if (tree_view_list(g->view, &dir, &l, &(struct err){ 0 }) == 0)
		for (size_t i = 0; i < l.count; i++)
			strv_add(out, l.items[i]->name);
}

static int write_out(void *fd, const void *bytes, size_t size, struct err *e)
{
	progress_note();
	return fd_write_all(*(int *)fd, bytes, size) < 0 ? err_set(e, errno, "copy git's objects")
							 : 0;
}

int dotgit_copy(const struct dotgit *g, const char *path, int fd, struct err *e)
{
	AUTO_FD int in = g->fd < 0 ? -1 : file_open_beneath(g->fd, path, O_RDONLY, 0);
	struct entry file = g->fd < 0 ? find(g, path) : (struct entry){ 0 };
	struct stat st;

	if (file.kind == ENTRY_FILE)
		return store_stream(g->view->store, &file.oid, UINT64_MAX, write_out, &fd, e);
	if (in < 0 || fstat(in, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;
	return sparse_copy(in, fd, st.st_size) < 0 ? err_set(e, errno, "copy %s", path) : 0;
}

int dotgit_stack(struct dotgit *g, const char *dir, struct reftable *out, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	const struct buf *list, *table;

	if (dotgit_read(g, dir, DOTGIT_TABLES, &list, e) < 0)
		return -1;
	strv_split(&names, list ? list->data : "", "\n");
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = xasprintf("reftable/%s", names.items[i]);

		if (dotgit_read(g, dir, path, &table, e) < 0)
			return -1;
		if (!table || !reftable_read(out, table->data, table->len))
			return err_set(e, 0, "git's %s%s is missing or damaged", dir, path);
		out->memory += table->len;
	}
	reftable_settle(out);
	return 0;
}

static char *first_line(const struct buf *text)
{
	return xstrndup(text->data, strcspn(text->data, "\r\n"));
}

char *dotgit_head(struct dotgit *g, const char *dir, struct err *e)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	const struct buf *text;

	if (dotgit_stack(g, dir, &stack, e) < 0 || dotgit_read(g, dir, "HEAD", &text, e) < 0)
		return NULL;
	const struct reftable_record *head = reftable_find(&stack, "HEAD");

	if (head || text)
		return head ? reftable_show(&stack, head) : first_line(text);
	err_set(e, 0, "the repository has no HEAD");
	return NULL;
}

static void add_ref(json_t *refs, const char *name, const char *value)
{
	AUTO_JSON json_t *valid = json_string(name);

	if (valid && (text_starts(name, DOTGIT_HEADS) || strcmp(name, STASH) == 0))
		js_set_text(refs, name, value);
}

static int add_loose(struct dotgit *g, const char *path, int depth, json_t *refs, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	const struct buf *text;

	if (g->read.count > REFS_MAX || depth > REF_DEPTH_MAX)
		return err_set(e, 0, "the repository has too many branches");
	if (dotgit_read(g, "", path, &text, e) < 0)
		return -1;
	AUTO_FREE char *value = text ? first_line(text) : NULL;

	if (value)
		add_ref(refs, path, value);
	else
		dotgit_list(g, path, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *below = xasprintf("%s/%s", path, names.items[i]);

		if (!text_ends(below, ".lock") && add_loose(g, below, depth + 1, refs, e) < 0)
			return -1;
	}
	return 0;
}

/* Git packs a ref before it removes the loose one, so they are read the other way round. */
static int add_files(struct dotgit *g, json_t *refs, struct err *e)
{
	const struct buf *packed;

	if (add_loose(g, "refs/heads", 0, refs, e) < 0 || add_loose(g, STASH, 0, refs, e) < 0 ||
	    dotgit_read(g, "", "packed-refs", &packed, e) < 0)
		return -1;
	/* Those that are only assumed. */
	DICT_FOREACH (file, &g->read) {
		AUTO_FREE char *value = file->value && text_starts(file->key, DOTGIT_HEADS) &&
							!text_ends(file->key, ".lock")
						? first_line(file->value)
						: NULL;

		if (value)
			add_ref(refs, file->key, value);
	}
	AUTO_FREE char *lines = xstrdup(packed ? packed->data : "");

	for (char *rest = lines, *name; (name = strsep(&rest, "\n"));) {
		const char *id = strsep(&name, " ");

		if (name && !json_object_get(refs, name))
			add_ref(refs, name, id);
	}
	return 0;
}

static int add_stacked(struct dotgit *g, json_t *refs, struct err *e)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	const struct reftable_records *records = &stack.sections[REFTABLE_REFS];

	if (dotgit_stack(g, "", &stack, e) < 0)
		return -1;
	for (size_t i = 0; i < records->count; i++) {
		AUTO_FREE char *value = reftable_show(&stack, &records->items[i]);

		add_ref(refs, records->items[i].key, value);
	}
	return 0;
}

json_t *dotgit_refs(struct dotgit *g, struct err *e)
{
	AUTO_JSON json_t *refs = json_object();
	AUTO_FREE char *head = dotgit_head(g, g->own, e);

	if (!head || (dotgit_has(g, "", DOTGIT_TABLES) ? add_stacked : add_files)(g, refs, e) < 0)
		return NULL;
	js_set_text(refs, "HEAD", head);
	return json_incref(refs);
}

const char *dotgit_current(const json_t *refs)
{
	const char *head = js_str(refs, "HEAD", "");

	return text_starts(head, DOTGIT_SYMBOLIC) ? head + strlen(DOTGIT_SYMBOLIC) : "HEAD";
}

git_oid dotgit_id(const json_t *refs, const char *name)
{
	git_oid id;

	return oid_parse(js_str(refs, name, NULL), &id) ? id : (git_oid){ 0 };
}

const char *dotgit_busy(const struct dotgit *g)
{
	static const char *const signs[][2] = {
		{ "rebase-merge", "a rebase" },   { "rebase-apply", "a rebase" },
		{ "MERGE_HEAD", "a merge" },      { "CHERRY_PICK_HEAD", "a cherry-pick" },
		{ "sequencer", "a cherry-pick" }, { "REVERT_HEAD", "a revert" },
		{ "BISECT_LOG", "a bisection" },
	};

	for (size_t i = 0; i < COUNT(signs); i++)
		if (dotgit_has(g, g->own, signs[i][0]))
			return signs[i][1];
	return NULL;
}
