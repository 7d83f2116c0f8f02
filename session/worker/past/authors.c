#include "session/worker/past/authors.h"

#include <inttypes.h>
#include <string.h>

#include "base/mem.h"
#include "session/worker/store/sealing.h"

struct authored {
	const struct tree_view *view;
	struct entry_ref before, after;
	struct status present;
	struct rewind rewind;
	bool touched, renamed;
	enum author by;
};

const char *author_word(enum author by)
{
	return by == BY_AGENT ? "agent" : by == BY_USER ? "user" : "both";
}

static void drop_file(void *file)
{
	rewind_free(&((struct authored *)file)->rewind);
	free(file);
}

void authors_free(struct authors *a)
{
	dict_free(&a->files);
	changelog_free(&a->log);
}

static struct status status_of_entry(const struct entry *entry)
{
	struct status status = { 0 };

	if (!entry)
		return status;
	status.mode = entry->kind == ENTRY_LINK  ? S_IFLNK | 0777
		      : entry->kind == ENTRY_OUT ? S_IFREG
		      : entry->kind == ENTRY_DIR ? S_IFDIR | entry->mode
						 : S_IFREG | entry->mode;
	if (entry->live) {
		status.inode = node_of(entry)->stamp.inode;
		status.size = node_of(entry)->stamp.size;
		status.modified = node_of(entry)->stamp.modified;
	}
	return status;
}

void authors_want(struct authors *a, const char *path, const struct entry *before,
		  const struct entry *after)
{
	if (dict_value(&a->files, path))
		return;
	struct authored *file = xcalloc(1, sizeof *file);

	*file = (struct authored){ .view = a->view,
				   .before = entry_ref_of(before),
				   .after = entry_ref_of(after),
				   .present = status_of_entry(after),
				   .rewind.arg = file };
	dict_put(&a->files, path, file, drop_file);
}

static int want_pair(void *arg, const struct pair *p, UNUSED struct err *e)
{
	if (tree_view_is_git_bookkeeping(p))
		return TREE_VIEW_SKIP;
	if (tree_view_as_file(p->before) || tree_view_as_file(p->after))
		authors_want(arg, p->path, tree_view_as_file(p->before),
			     tree_view_as_file(p->after));
	return TREE_VIEW_DESCEND;
}

int authors_find_all(struct authors *a, const struct entry *before, const struct entry *after,
		     struct err *e)
{
	struct comparison c = { .enter = want_pair, .arg = a };

	return tree_view_compare(a->view, before, after, NULL, &c, e) < 0 ? -1 : authors_find(a, e);
}

static int read_present(const void *arg, struct buf *out, struct err *e)
{
	const struct authored *file = arg;

	if (file->after.copy.kind == ENTRY_OUT)
		return err_set(e, 0, "it is left out");
	return tree_view_read(file->view, entry_ref_get(&file->after), LOG_TEXT_MAX, out, e);
}

/* A checkpoint keeps no status. So its bytes are compared, or where they cannot be, trusted. */
static void begin(struct authored *file, const struct log_entry *entry)
{
	struct status *present = &file->present;
	const struct status *after = &entry->after.status;
	AUTO_BUF struct buf bytes = { 0 };
	struct stat st;

	/* The file index lags behind a write that is going on, or that came through another name.
	 */
	if (file->after.live && (!status_same(present, after) || present->mode != after->mode) &&
	    status_read(file->view->file_index->dir, entry->path, &st) == 0)
		*present = status_of(&st);
	uint32_t mode = present->mode;

	if (!file->after.live && mode) {
		bool read = read_present(file, &bytes, &(struct err){ 0 }) == 0;

		present->size = bytes.len;
		if ((mode & S_IFMT) == (after->mode & S_IFMT) &&
		    (!read || (entry->after.edits == EDITS_UNKNOWN && bytes.len == after->size)))
			*present = *after;
		present->mode = mode;
	}
	if (!mode && S_ISDIR(after->mode))
		*present = *after;
	rewind_reset(&file->rewind, present);
	file->touched = true;
}

static bool is_entry(const struct authors *a, const struct authored *file,
		     const struct entry *entry)
{
	const struct version *v = &file->rewind.now;
	AUTO_BUF struct buf bytes = { 0 };

	if (!version_has_bytes(v) || !entry || entry->kind == ENTRY_DIR)
		return !version_has_bytes(v) && (!entry || entry->kind == ENTRY_DIR);
	if (entry->kind != ENTRY_OUT && v->status.mode != status_of_entry(entry).mode)
		return false;
	if (v->source == FROM_PRESENT && v->status.size == file->present.size)
		return git_oid_equal(&entry->oid, &file->after.copy.oid);
	if (entry->kind != ENTRY_OUT && v->status.size <= LOG_TEXT_MAX &&
	    rewind_read(&a->rewinder, &file->rewind, &bytes, &(struct err){ 0 }) == 0)
		return sealing_matches(a->view->store, bytes.data, bytes.len, &entry->oid);
	/* It is too large to read at each edit, so its age decides. */
	return entry == entry_ref_get(&file->before) && v->status.modified <= a->clock;
}

static char *key_of(const struct status *s)
{
	return xasprintf("%" PRIx64 " %" PRIx64, s->inode, (uint64_t)s->modified);
}

/* Whether a file was written since the older tree, and not by the session under any name. */
static bool is_news(const struct authors *a, const struct status *s, const struct dict *written)
{
	AUTO_FREE char *key = key_of(s);

	return s->modified > a->clock && !dict_get(written, key);
}

static enum author judge(const struct authors *a, struct authored *file, const struct dict *written)
{
	rewind_settle(&a->rewinder, &file->rewind);
	if (file->rewind.conflict || (file->renamed && file->rewind.now.source == FROM_MERGE))
		return BY_BOTH;
	if (file->renamed)
		return file->touched || !is_news(a, &file->present, written) ? BY_AGENT : BY_BOTH;
	if (!file->touched)
		return BY_USER;
	if (is_entry(a, file, entry_ref_get(&file->before)))
		return BY_AGENT;
	return is_entry(a, file, entry_ref_get(&file->after)) ? BY_USER : BY_BOTH;
}

static bool is_below_any(const struct dict *paths, const char *path)
{
	for (size_t length = 0; path[length];) {
		length += 1 + strcspn(path + length + 1, "/");
		if (dict_getn(paths, path, length))
			return true;
	}
	return false;
}

int authors_find(struct authors *a, struct err *e)
{
	AUTO_DICT struct dict renamed = { 0 }, written = { 0 };

	if (a->files.count && changelog_load(&a->log, e) < 0)
		return -1;
	a->rewinder = (struct rewinder){ &a->log, read_present };
	for (size_t i = a->log.count; i--;) {
		struct log_entry entry = changelog_entry(a->log.entries[i]);
		struct authored *file = dict_value(&a->files, entry.path);
		AUTO_FREE char *key = renamed.count ? key_of(&entry.after.status) : NULL;

		if (key)
			dict_add(&written, key);
		if (entry.type != LOG_CHANGE) {
			dict_add(&renamed, entry.path);
			dict_add(&renamed, entry.data);
		} else if (file && !(key && is_below_any(&renamed, entry.path))) {
			if (!file->touched)
				begin(file, &entry);
			rewind_step(&a->rewinder, &file->rewind, &entry, false);
		} else if (file) {
			file->touched = true;
		}
	}
	DICT_FOREACH (each, &a->files) {
		struct authored *file = each->value;

		file->renamed = is_below_any(&renamed, each->key);
		file->by = judge(a, file, &written);
	}
	return 0;
}

enum author authors_of(const struct authors *a, const char *path)
{
	const struct authored *file = dict_value(&a->files, path);

	return file ? file->by : BY_NOBODY;
}

bool authors_users_version(const struct authors *a, const char *path, struct entry *entry,
			   struct buf *bytes)
{
	const struct authored *file = dict_value(&a->files, path);

	if (!file || file->renamed || file->rewind.conflict)
		return false;
	const struct version *v = &file->rewind.now;

	*entry = (struct entry){ .name = "" };
	if (!version_has_bytes(v))
		return true;
	entry->kind = S_ISLNK(v->status.mode) ? ENTRY_LINK : ENTRY_FILE;
	entry->mode = S_ISLNK(v->status.mode) ? 0 : v->status.mode & 07777;
	return rewind_read(&a->rewinder, &file->rewind, bytes, &(struct err){ 0 }) == 0;
}
