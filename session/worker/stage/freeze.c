#include "session/worker/stage/freeze.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "session/overlay/lower_manifest.h"
#include "session/overlay/overlay.h"
#include "session/worker/index/stat_cache.h"
#include "session/worker/restore/copy.h"
#include "session/worker/stage/borrow.h"
#include "session/worker/stage/latest.h"
#include "session/worker/store/progress.h"
#include "session/worker/store/sealing.h"

enum { RECHECK_US = 5000 };

struct freezing {
	struct file_index *tree;
	struct store *store;
	int lower, pool;
	struct nodes nodes; /* One for each entry. */
	struct buf entries, names, path;
	struct strv copied; /* Paths for the upper layer. */
	uint32_t *inodes;   /* A hash set of those that are given out. */
	size_t inode_room;
	uint32_t spare_inode;
	git_oid hash; /* Of the manifest. */
};

static void freezing_free(struct freezing *f)
{
	fd_drop(&f->pool);
	free(f->nodes.items);
	buf_free(&f->entries);
	buf_free(&f->names);
	buf_free(&f->path);
	strv_free(&f->copied);
	free(f->inodes);
}

static size_t count_nodes(const struct node *node)
{
	size_t count = 1;

	for (size_t i = 0; i < node->count; i++)
		count += count_nodes(node->children[i]);
	return count;
}

static bool claim_inode(struct freezing *f, uint32_t inode)
{
	size_t at = inode * UINT64_C(2654435761) % f->inode_room;

	while (f->inodes[at] && f->inodes[at] != inode)
		at = (at + 1) % f->inode_room;
	if (f->inodes[at] == inode)
		return false;
	f->inodes[at] = inode;
	return true;
}

/* The names of a hard-linked file become files of their own, as in a copy. */
static uint32_t unique_inode(struct freezing *f, uint64_t original)
{
	uint32_t inode = (uint32_t)original;

	while (!claim_inode(f, inode))
		inode = --f->spare_inode;
	return inode;
}

static void take_stamp(struct manifest_entry *entry, const struct stamp *stamp)
{
	entry->size = S_ISDIR(entry->mode) ? 0 : stamp->size;
	entry->modified = stamp->modified;
	entry->changed = stamp->changed;
}

/* If this fails, the next session makes a file of its own. */
static void offer(const struct freezing *f, const char *name, const char *as)
{
	UNUSED int linked = linkat(f->lower, name, f->pool, as, 0);
}

static int await_turn(const struct freezing *f)
{
	int fd = dir_open_beneath(f->pool, "");

	while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) {
		progress_note();
		usleep(RECHECK_US);
	}
	return fd;
}

/* Returns 1 if the file held still, or 0. Only such a copy is offered to other sessions. */
static int keep_large(const struct freezing *f, int in, const struct manifest_entry *entry,
		      const struct stamp *stamp, struct err *e)
{
	AUTO_FREE char *name = manifest_large_name(entry);
	bool racy = stamp_racy(stamp, stamp_now());
	struct statx st;

	if (linkat(f->pool, name, f->lower, name, 0) == 0)
		return 1;
	/* A copy can take long. Only those who may want the same one have to wait for it. */
	store_end(f->store);
	UNUSED AUTO_FD int turn = await_turn(f);

	if (linkat(f->pool, name, f->lower, name, 0) == 0)
		return 1;
	AUTO_FD int out = openat(f->lower, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	off_t size = (off_t)entry->size;

	if (out < 0 || (sparse_copy(in, out, size) < 0 && errno != ENODATA) ||
	    ftruncate(out, size) < 0 || fsync(out) < 0 || stamp_read(in, "", &st) < 0)
		return err_set(e, errno, "copy %s", f->path.data);
	struct stamp after = stamp_of(&st);

	if (racy || !stamp_same(stamp, &after))
		return 0;
	offer(f, name, name);
	return 1;
}

/* These return 1 if the node gets the entry, and 0 if it gets none. */

static int leave_to_upper(struct freezing *f, const struct node *node)
{
	node_path(node, &f->path);
	strv_add(&f->copied, f->path.data);
	return 0;
}

static int describe_large(struct freezing *f, const struct node *node, struct manifest_entry *entry,
			  struct err *e)
{
	node_path(node, &f->path);
	AUTO_FD int dir = node_open(f->tree->dir, node->parent);
	AUTO_FD int in = dir < 0 ? -1 : file_open_beneath(dir, node->name, O_RDONLY, 0);
	struct sealing_file file = { f->path.data, NULL, in, node->stamp.inode };
	struct statx st;

	if (in < 0 || stamp_read(in, "", &st) < 0 || !S_ISREG(st.stx_mode) ||
	    st.stx_size <= MANIFEST_BLOB_MAX || sealing_applies(f->store, &file, st.stx_size))
		return leave_to_upper(f, node);
	struct stamp stamp = stamp_of(&st);

	entry->mode = st.stx_mode & (st.stx_uid == f->tree->owner ? ~0U : S_IFMT | 01777);
	take_stamp(entry, &stamp);
	int still = keep_large(f, in, entry, &stamp, e);

	if (!still || node->flags & NODE_RACY || !stamp_same(&stamp, &node->stamp))
		memset(entry->oid, 0, sizeof entry->oid);
	return still < 0 ? -1 : 1;
}

static int describe_left_out(struct freezing *f, const struct node *node,
			     struct manifest_entry *entry, struct err *e)
{
	if (node->entry.mode == OUT_LARGE)
		return describe_large(f, node, entry, e);
	return node->entry.mode == OUT_SPECIAL ? 0 : leave_to_upper(f, node);
}

static int describe(struct freezing *f, const struct node *node, struct manifest_entry *entry,
		    struct err *e)
{
	const struct entry *stored = &node->entry;

	entry->inode = unique_inode(f, node->stamp.inode);
	if (stored->kind == ENTRY_OUT)
		return describe_left_out(f, node, entry, e);
	entry->mode = stored->kind == ENTRY_LINK
			      ? S_IFLNK | 0777
			      : stored->mode | (stored->kind == ENTRY_DIR ? S_IFDIR : S_IFREG);
	take_stamp(entry, &node->stamp);
	if (stored->kind == ENTRY_DIR)
		return 1;
	memcpy(entry->oid, stored->oid.id, sizeof entry->oid);
	/* A sealed blob is longer than its file. */
	if (store_object_size(f->store, &stored->oid) != entry->size)
		return leave_to_upper(f, node);
	int kept = entry->size <= MANIFEST_BLOB_MAX ? 1 : borrow_blob(f->store, entry, f->lower, e);

	return kept ? kept : describe_large(f, node, entry, e);
}

static int add(struct freezing *f, struct node *node, struct err *e)
{
	struct manifest_entry entry = { .name = (uint32_t)f->names.len };
	int wanted = describe(f, node, &entry, e);

	if (wanted <= 0)
		return wanted;
	nodes_add(&f->nodes, node);
	buf_add(&f->entries, &entry, sizeof entry);
	buf_add(&f->names, node->name, strlen(node->name) + 1);
	return 0;
}

static int list_by_levels(struct freezing *f, struct err *e)
{
	f->inode_room = 2 * count_nodes(f->tree->top) + 1;
	f->inodes = xcalloc(f->inode_room, sizeof *f->inodes);
	add(f, f->tree->top, e);
	for (size_t i = 0; i < f->nodes.count; i++) {
		const struct node *node = f->nodes.items[i];
		size_t first = f->nodes.count;

		if (node->entry.kind != ENTRY_DIR)
			continue;
		for (size_t k = 0; k < node->count; k++)
			if (add(f, node->children[k], e) < 0)
				return -1;
		struct manifest_entry *entry = (struct manifest_entry *)(void *)f->entries.data + i;

		entry->first = (uint32_t)first;
		entry->count = (uint32_t)(f->nodes.count - first);
		if (f->tree->progress)
			f->tree->progress(f->tree->arg, i, 0);
	}
	return 0;
}

static int save_manifest(struct freezing *f, struct err *e)
{
	struct manifest_header header = { .count = (uint32_t)f->nodes.count,
					  .names_size = (uint32_t)f->names.len,
					  .uid = geteuid(),
					  .gid = getegid() };
	git_oid fingerprint = sealing_fingerprint(f->store);
	AUTO_BUF struct buf all = { 0 };
	struct stat top;

	if (header.uid == 0 && fstat(f->tree->dir, &top) == 0) {
		header.uid = top.st_uid;
		header.gid = top.st_gid;
	}
	memcpy(header.magic, MANIFEST_MAGIC, sizeof header.magic);
	memcpy(header.fingerprint, fingerprint.id, sizeof header.fingerprint);
	buf_add(&all, &header, sizeof header);
	buf_add(&all, f->entries.data, f->entries.len);
	buf_add(&all, f->names.data, f->names.len);
	f->hash = object_hash(GIT_OBJECT_BLOB, all.data, all.len);
	if (linkat(f->pool, oid_show(&f->hash).text, f->lower, MANIFEST_FILE, 0) == 0)
		return fsync(f->lower) < 0 ? err_set(e, errno, "write " MANIFEST_FILE) : 0;
	if (file_replace(f->lower, MANIFEST_FILE, all.data, all.len, true, e) < 0)
		return -1;
	offer(f, MANIFEST_FILE, oid_show(&f->hash).text);
	return 0;
}

/* The agent's work will rest on these, so they are on the disk before it begins. */
static int keep_files(struct file_index *tree, struct history *keeper, struct err *e)
{
	AUTO_JSON json_t *record = json_pack("{ss ss sb}", "kind", "lower", "label",
					     "the files of a lower layer", "staged", true);

	if (history_load(keeper, e) < 0 ||
	    history_add(keeper, &tree->top->entry, record, true, e) < 0)
		return -1;
	AUTO_FREE char *ref = history_ref(keeper, js_int(record, "id", 0));

	file_index_stored(tree, ref);
	return 0;
}

static int make_layer(struct freezing *f, struct history *keeper, struct err *e)
{
	struct file_index *tree = f->tree;
	AUTO_JSON json_t *note = latest_begin(tree);

	if (tree->cache)
		stat_cache_load(tree, f->store);
	if (file_index_capture(tree, f->store, e) < 0 || keep_files(tree, keeper, e) < 0)
		return -1;
	if (tree->cache)
		stat_cache_save(tree, f->store);
	if (list_by_levels(f, e) < 0 || save_manifest(f, e) < 0)
		return -1;
	if (tree->cache)
		latest_offer(note, tree, f->pool, oid_show(&f->hash).text, &f->copied);
	return 0;
}

int freeze_tree(struct file_index *tree, struct history *keeper, int lower, int upper,
		struct err *e)
{
	__attribute__((cleanup(freezing_free))) struct freezing f = {
		.tree = tree, .store = keeper->store, .lower = lower, .pool = -1
	};

	if (store_begin(f.store, e) < 0 || file_make_dirs(f.store->dir, OVERLAY_POOL, 0700, e) < 0)
		return -1;
	f.pool = openat(f.store->dir, OVERLAY_POOL, O_PATH | O_DIRECTORY | O_CLOEXEC);
	bool taken = tree->cache && latest_take(tree, f.pool, lower, &f.copied);

	if ((taken ? keep_files(tree, keeper, e) : make_layer(&f, keeper, e)) < 0)
		return -1;
	store_end(f.store);
	return copy_paths(tree, &f.copied, upper, e);
}
