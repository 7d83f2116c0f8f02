#include "session/worker/index/file_index.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/overlay/overlay.h"

enum {
	WORK = NODE_CHECK | NODE_READ | NODE_SWEEP | NODE_BELOW,
	INHERITED_UP = NODE_LINKED | NODE_HAS_OUT,
};

int file_index_open(struct file_index *m, const char *path, bool watched, struct err *e)
{
	m->dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (m->dir < 0)
		return err_set(e, errno, "open the workspace %s", path);
	m->top = node_new(NULL, "", 0);
	m->top->entry.kind = ENTRY_DIR;
	m->top->flags = NODE_READ | NODE_SWEEP | NODE_CHANGED;
	watcher_open(&m->watcher, m->dir, watched);
	return 0;
}

void file_index_close(struct file_index *m)
{
	if (!m->top)
		return;
	watches_close(&m->watcher.watches);
	file_index_drop(m, mem_take(&m->top));
	fd_drop(&m->dir);
	coverage_free(&m->rules);
	free(m->witness);
}

void nodes_add(struct nodes *list, struct node *node)
{
	list->items = xgrow(list->items, &list->room, list->count, sizeof(void *));
	list->items[list->count++] = node;
}

static void drop_children(struct file_index *m, struct node *dir)
{
	for (size_t i = 0; i < dir->count; i++)
		file_index_drop(m, dir->children[i]);
	free(mem_take(&dir->children));
	dir->count = 0;
	watcher_remove(&m->watcher, dir);
}

void file_index_drop(struct file_index *m, struct node *node)
{
	drop_children(m, node);
	free(node);
}

void file_index_become(struct file_index *m, struct node *node, enum entry_kind kind, unsigned mode)
{
	drop_children(m, node);
	node->entry.kind = (uint8_t)kind;
	node->entry.mode = (uint16_t)mode;
	node->entry.oid = (git_oid){ 0 };
	node->flags &= NODE_COVERED | NODE_IN_GIT | NODE_PARTIAL | NODE_FORCED;
	node->flags |= NODE_CHANGED | (kind == ENTRY_OUT ? NODE_HAS_OUT : 0);
}

int file_index_missed(struct file_index *m, struct node *node, struct err *e)
{
	AUTO_BUF struct buf path = { 0 };
	int code = errno;

	/* Gone, or swapped for another kind of thing. Either way there is an event on its way. */
	if (node->parent && (code == ENOENT || code == ENOTDIR || code == ELOOP || code == ENXIO ||
			     code == ESTALE || code == EXDEV)) {
		file_index_become(m, node, ENTRY_NONE, 0);
		return 0;
	}
	if (node->parent &&
	    (code == EACCES || code == EPERM || code == EAGAIN || code == ENOTCONN)) {
		file_index_become(m, node, ENTRY_OUT, code == EAGAIN ? OUT_BUSY : OUT_UNREADABLE);
		return 0;
	}
	node_path(node, &path);
	return err_set(e, code, "read %s", path.len ? path.data : "the workspace");
}

/* Removes the children that have gone, and takes over what holds for the rest. */
static void sum_up(struct file_index *m, struct node *dir)
{
	uint32_t kept = 0;

	dir->flags &= ~(uint32_t)(WORK | INHERITED_UP);
	for (size_t i = 0; i < dir->count; i++) {
		struct node *child = dir->children[i];

		dir->flags |= child->flags & (NODE_CHANGED | INHERITED_UP | NODE_UNSTORED);
		child->flags &= ~(uint32_t)NODE_CHANGED;
		if (child->entry.kind == ENTRY_NONE)
			file_index_drop(m, child);
		else
			dir->children[kept++] = child;
	}
	dir->count = kept;
	if (dir->flags & NODE_CHANGED)
		dir->flags |= NODE_UNSTORED;
}

/* A scan's last step, from the bottom up. */
static int hash_trees(struct file_index *m, struct node *dir, struct store *s, struct err *e)
{
	for (size_t i = 0; i < dir->count; i++) {
		struct node *child = dir->children[i];

		if (child->entry.kind == ENTRY_DIR && child->flags & (WORK | NODE_CHANGED) &&
		    hash_trees(m, child, s, e) < 0)
			return -1;
	}
	sum_up(m, dir);
	bool wanted = s && dir->flags & NODE_UNSTORED && !store_has(s, &dir->entry.oid);

	return wanted || dir->flags & NODE_CHANGED
		       ? store_put_tree(s, node_listing(dir), &dir->entry.oid, e)
		       : 0;
}

static int scan(struct file_index *m, struct store *s, struct err *e)
{
	UNUSED AUTO_FD int still = m->layered ? overlay_hold(m->dir) : -1;
	struct nodes files = { 0 };
	bool failed = file_index_walk(m, &files, e) < 0 || file_index_read(m, &files, s, e) < 0 ||
		      hash_trees(m, m->top, s, e) < 0;

	free(files.items);
	if (failed)
		node_mark(m->top, NODE_SWEEP);
	else
		m->top->flags &= ~(uint32_t)NODE_CHANGED;
	return failed ? -1 : 0;
}

static void take_events(struct file_index *m)
{
	watcher_drain(&m->watcher, m->top);
	if (m->watcher.blind)
		node_mark(m->top, NODE_SWEEP);
}

int file_index_update(struct file_index *m, struct err *e)
{
	take_events(m);
	return scan(m, NULL, e);
}

static void distrust(struct node *node)
{
	if (node->entry.kind != ENTRY_OUT)
		node->flags |= NODE_UNSTORED;
	for (size_t i = 0; i < node->count; i++)
		distrust(node->children[i]);
}

/* Marks what the store lacks, and what can have changed through another of its names. */
static void mark_wanted(struct node *dir, const struct store *s)
{
	dir->flags |= NODE_BELOW;
	for (size_t i = 0; i < dir->count; i++) {
		struct node *child = dir->children[i];

		if (!(child->flags & (NODE_UNSTORED | NODE_LINKED)))
			continue;
		if (child->entry.kind == ENTRY_DIR)
			mark_wanted(child, s);
		else if (child->flags & NODE_UNSTORED && !store_has(s, &child->entry.oid))
			child->flags |= NODE_CHECK | NODE_READ;
		else if (child->flags & NODE_LINKED)
			child->flags |= NODE_CHECK;
	}
}

int file_index_capture(struct file_index *m, struct store *s, struct err *e)
{
	if (m->witness && faccessat(s->dir, m->witness, F_OK, 0) < 0) {
		free(mem_take(&m->witness));
		distrust(m->top);
		m->cache_orphaned = true;
	}
	take_events(m);
	mark_wanted(m->top, s);
	/* A scan can itself raise the doubt, by meeting a new link. */
	for (int round = 0; round == 0 || (m->watcher.doubt && round == 1); round++) {
		if (m->watcher.doubt)
			node_mark(m->top, NODE_SWEEP);
		m->watcher.doubt = false;
		if (scan(m, s, e) < 0)
			return -1;
	}
	return 0;
}

static void mark_stored(struct node *node)
{
	node->flags &= ~(uint32_t)(NODE_UNSTORED | NODE_FORCED);
	if (node->count)
		node->flags |= NODE_KEPT;
	for (size_t i = 0; i < node->count; i++)
		if (node->children[i]->flags & NODE_UNSTORED)
			mark_stored(node->children[i]);
}

void file_index_stored(struct file_index *m, const char *ref)
{
	mark_stored(m->top);
	free(m->witness);
	m->witness = xstrdup(ref);
}

void file_index_suspect(struct file_index *m, const char *path)
{
	struct node *node = node_find(m->top, path);

	if (node && entry_is_blob(&node->entry))
		node_mark(node, NODE_CHECK | NODE_READ);
}
