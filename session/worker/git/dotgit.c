#include "session/worker/git/dotgit.h"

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

enum {
	LINES_MAX = 8192,
	FILE_MAX = 256 << 20,
	HELD_MAX = 1 << 30,
	REFS_MAX = 20000,
	REF_DEPTH_MAX = 32
};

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
static int load(const struct dotgit *g, const char *path, size_t max, struct buf *out,
		struct err *e)
{
	struct stat st;

	if (g->fd < 0) {
		struct entry file = find(g, path);

		if (file.kind == ENTRY_NONE || file.kind == ENTRY_DIR)
			return 0;
		if (file.kind != ENTRY_FILE)
			return err_set(e, 0, "git's %s is not a plain file", path);
		return tree_view_read(g->view, &file, max, out, e) < 0 ? -1 : 1;
	}
	if (fstatat(g->fd, path, &st, AT_SYMLINK_NOFOLLOW) < 0 ? errno == ENOENT || errno == ENOTDIR
							       : S_ISDIR(st.st_mode))
		return 0;
	return file_read_beneath(g->fd, path, max, out, e) < 0 ? -1 : 1;
}

static int read_once(struct dotgit *g, const char *dir, const char *path, size_t max,
		     const struct buf **out, struct err *e)
{
	AUTO_FREE char *whole = xasprintf("%s%s", dir, path);
	AUTO_BUF struct buf bytes = { 0 };

	*out = dict_value(&g->read, whole);
	if (dict_get(&g->read, whole))
		return 0;
	int64_t held = g->read.last ? g->read.last->number : 0;
	int found = held > HELD_MAX ? err_set(e, EFBIG, "read the refs")
				    : load(g, whole, max, &bytes, e);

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

int dotgit_read(struct dotgit *g, const char *dir, const char *path, const struct buf **out,
		struct err *e)
{
	return read_once(g, dir, path, FILE_MAX, out, e);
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

	if (read_once(g, dir, DOTGIT_TABLES, LINES_MAX, &list, e) < 0)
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
	return names.count > 0;
}

/* Sets *value, which is to be freed, unless there is no such file. */
static int read_loose(struct dotgit *g, const char *dir, const char *name, char **value,
		      struct err *e)
{
	const struct buf *text;

	if (read_once(g, dir, name, LINES_MAX, &text, e) < 0)
		return -1;
	AUTO_FREE char *line = text ? xstrndup(text->data, strcspn(text->data, "\r\n")) : NULL;

	*value = line ? xstrdup(text_trim(line)) : NULL;
	return 0;
}

static int each_packed(struct dotgit *g, const char *dir, dotgit_fn *visit, void *arg,
		       struct err *e)
{
	const struct buf *packed;

	if (dotgit_read(g, dir, "packed-refs", &packed, e) < 0)
		return -1;
	AUTO_FREE char *lines = xstrdup(packed ? packed->data : "");

	for (char *rest = lines, *name; (name = strsep(&rest, "\n"));) {
		const char *id = strsep(&name, " ");

		if (name)
			visit(arg, name, id);
	}
	return 0;
}

struct search {
	const char *name;
	char *found;
};

static void match(void *arg, const char *name, const char *id)
{
	struct search *s = arg;

	if (!s->found && strcmp(name, s->name) == 0)
		s->found = xstrdup(id);
}

char *dotgit_ref(struct dotgit *g, const char *dir, const char *name, struct err *e)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	struct search search = { .name = name };
	int stacked = dotgit_stack(g, dir, &stack, e);
	const struct reftable_record *ref = stacked > 0 ? reftable_find(&stack, name) : NULL;

	if (ref)
		return reftable_show(&stack, ref);
	if (stacked < 0 ||
	    (!stacked && (read_loose(g, dir, name, &search.found, e) < 0 ||
			  (!search.found && each_packed(g, dir, match, &search, e) < 0))))
		return NULL;
	if (!search.found)
		err_set(e, 0, "the repository has no %s", name);
	return search.found;
}

/* It goes on past a ref that cannot be read. */
static int each_loose(struct dotgit *g, const char *path, int depth, dotgit_fn *visit, void *arg,
		      struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_FREE char *value = NULL;

	if (g->read.count > REFS_MAX || depth > REF_DEPTH_MAX)
		return err_set(e, 0, "the repository has too many branches");
	int result = read_loose(g, "", path, &value, e);

	if (value)
		visit(arg, path, value);
	else if (result == 0)
		dotgit_list(g, path, &names);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *below = xasprintf("%s/%s", path, names.items[i]);

		if (!text_ends(below, ".lock") &&
		    each_loose(g, below, depth + 1, visit, arg, e) < 0)
			result = -1;
	}
	return result;
}

int dotgit_each(struct dotgit *g, const char *const loose[], dotgit_fn *visit, void *arg,
		struct err *e)
{
	AUTO_REFTABLE struct reftable stack = { 0 };
	const struct reftable_records *records = &stack.sections[REFTABLE_REFS];
	int stacked = dotgit_stack(g, "", &stack, e), result = 0;

	for (size_t i = 0; stacked > 0 && i < records->count; i++) {
		AUTO_FREE char *value = reftable_show(&stack, &records->items[i]);

		visit(arg, records->items[i].key, value);
	}
	if (stacked)
		return stacked < 0 ? -1 : 0;
	/* Git packs a ref before it removes the loose one, so they are read the other way round. */
	for (; *loose; loose++)
		if (each_loose(g, *loose, 0, visit, arg, e) < 0)
			result = -1;
	return each_packed(g, "", visit, arg, e) < 0 ? -1 : result;
}

static void add_ref(void *refs, const char *name, const char *value)
{
	AUTO_JSON json_t *valid = json_string(name);

	if (valid && (text_starts(name, DOTGIT_HEADS) || strcmp(name, STASH) == 0) &&
	    !json_object_get(refs, name))
		js_set_text(refs, name, value);
}

json_t *dotgit_refs(struct dotgit *g, struct err *e)
{
	static const char *const loose[] = { "refs/heads", STASH, NULL };
	AUTO_JSON json_t *refs = json_object();
	AUTO_FREE char *head = dotgit_ref(g, g->own, "HEAD", e);

	if (!head || dotgit_each(g, loose, add_ref, refs, e) < 0)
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
