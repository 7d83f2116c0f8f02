/* A scan's first step: lists directories and checks statuses, a level of the tree at a time. */
#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "session/worker/index/file_index.h"
#include "session/worker/index/lower_seed.h"
#include "session/worker/index/pool.h"

enum { DIRECTORIES_PER_THREAD = 8 };

/* A thread changes only the directory that it was given and that directory's children. */
struct level {
	struct file_index *file_index;
	struct nodes dirs;
	int64_t now;
	size_t seen; /* How many names the earlier levels have looked at. */
};

/* Makes the children match the names. Returns -1 and errno. */
static int relist(struct file_index *m, struct node *dir, int fd)
{
	AUTO_STRV struct strv names = { 0 };
	size_t old = 0, kept = 0;

	if (dir_list(fd, &names) < 0)
		return -1;
	strv_sort(&names);
	struct node **children = xcalloc(names.count + 1, sizeof(void *));
	uint32_t count = 0;

	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];

		if (i && strcmp(name, names.items[i - 1]) == 0)
			continue; /* Listed twice while it was being renamed. */
		while (old < dir->count && strcmp(dir->children[old]->name, name) < 0)
			file_index_drop(m, dir->children[old++]);
		if (old < dir->count && strcmp(dir->children[old]->name, name) == 0) {
			children[count++] = dir->children[old++];
			kept++;
		} else {
			children[count] = node_new(dir, name, strlen(name));
			children[count++]->flags = NODE_CHECK | NODE_CHANGED;
		}
	}
	while (old < dir->count)
		file_index_drop(m, dir->children[old++]);
	if (kept != dir->count)
		dir->flags |= NODE_CHANGED;
	free(dir->children);
	dir->children = children;
	dir->count = count;
	return 0;
}

/* Root restores a file as its directory's owner, which must not gain anyone else's set-id file. */
static uint16_t mode_of(const struct file_index *m, const struct statx *st)
{
	if (S_ISLNK(st->stx_mode))
		return 0;
	return st->stx_mode & (S_ISREG(st->stx_mode) && st->stx_uid != m->owner ? 01777 : 07777);
}

static void take_status(const struct level *l, struct node *node, const struct statx *st)
{
	struct stamp stamp = stamp_of(st);
	uint16_t mode = mode_of(l->file_index, st);

	if (!stamp_same(&stamp, &node->stamp) || node->flags & NODE_RACY)
		node->flags |= NODE_READ;
	if (node->entry.kind == ENTRY_DIR) {
		if (stamp.inode != node->stamp.inode)
			node->flags |= NODE_SWEEP;
		node->flags &= ~(uint32_t)NODE_RACY;
		node->flags |= stamp_racy(&stamp, l->now) ? NODE_RACY : 0;
	}
	if (mode != node->entry.mode)
		node->flags |= NODE_CHANGED;
	node->entry.mode = mode;
	node->stamp = stamp;
}

/* Making a link raises no event for the file's first name, so that has to be looked for. */
static void count_links(struct file_index *m, struct node *file, const struct statx *st)
{
	bool linked = st->stx_nlink > 1;

	if (linked && !(file->flags & NODE_LINKED) && m->witness) {
		pthread_mutex_lock(&m->watcher.lock);
		m->watcher.doubt = true;
		pthread_mutex_unlock(&m->watcher.lock);
	}
	file->flags = (file->flags & ~(uint32_t)NODE_LINKED) | (linked ? NODE_LINKED : 0);
}

static int check(const struct level *l, int dir, bool intact, struct node *node, struct err *e)
{
	struct file_index *m = l->file_index;
	struct statx st;

	node->flags &= ~(uint32_t)NODE_CHECK;
	if (intact && entry_is_blob(&node->entry))
		st = lower_seed_status(m, node);
	else if (stamp_read(dir, node->name, &st) < 0)
		return file_index_missed(m, node, e);
	int reason = coverage_judge(&m->rules, node, &st);
	enum entry_kind kind = S_ISDIR(st.stx_mode)   ? ENTRY_DIR
			       : S_ISLNK(st.stx_mode) ? ENTRY_LINK
						      : ENTRY_FILE;

	if (reason >= 0) {
		file_index_become(m, node, ENTRY_OUT, (unsigned)reason);
		node->stamp = stamp_of(&st);
		return 0;
	}
	if (kind != node->entry.kind) {
		file_index_become(m, node, kind, 0);
		node->flags |= NODE_READ | (kind == ENTRY_DIR ? NODE_SWEEP : 0);
	}
	take_status(l, node, &st);
	if (kind == ENTRY_FILE)
		count_links(m, node, &st);
	if (kind == ENTRY_DIR)
		node->flags |= node->parent->flags & NODE_SWEEP;
	return 0;
}

static bool needs_opening(const struct node *dir)
{
	if (dir->flags & (NODE_READ | NODE_SWEEP))
		return true;
	for (size_t i = 0; i < dir->count; i++)
		if (dir->children[i]->flags & NODE_CHECK)
			return true;
	return false;
}

static int visit(void *arg, size_t thread, size_t index, struct err *e)
{
	const struct level *l = arg;
	struct file_index *m = l->file_index;
	struct node *dir = l->dirs.items[index];

	if (!needs_opening(dir))
		return 0;
	/* A name takes some 32 bytes of its directory, which tells of a huge one before it is read.
	 */
	if (thread == 0 && m->progress)
		m->progress(m->arg, l->seen + dir->stamp.size / 32, 0);
	AUTO_FD int fd = node_open(m->dir, dir);

	if (fd < 0)
		return file_index_missed(m, dir, e);
	/* The watch comes first, so that nothing falls between it and the listing. */
	if (dir->flags & NODE_SWEEP)
		watcher_add(&m->watcher, dir, fd);
	bool intact = lower_seed_intact(dir, fd);

	if (!intact && dir->flags & NODE_READ && relist(m, dir, fd) < 0)
		return file_index_missed(m, dir, e);
	int reason = m->rules.whole ? -1 : coverage_judge_contents(dir);

	if (reason >= 0)
		file_index_become(m, dir, ENTRY_OUT, (unsigned)reason);
	for (size_t i = 0; i < dir->count; i++)
		if ((dir->flags & NODE_SWEEP || dir->children[i]->flags & NODE_CHECK) &&
		    check(l, fd, intact, dir->children[i], e) < 0)
			return -1;
	return 0;
}

static void gather(const struct node *dir, struct nodes *dirs, struct nodes *files)
{
	for (size_t i = 0; i < dir->count; i++) {
		struct node *child = dir->children[i];

		if (entry_is_blob(&child->entry) && child->flags & NODE_READ)
			nodes_add(files, child);
		if (child->entry.kind == ENTRY_DIR &&
		    child->flags & (NODE_READ | NODE_SWEEP | NODE_BELOW))
			nodes_add(dirs, child);
	}
}

static int check_top(const struct level *l, struct err *e)
{
	struct file_index *m = l->file_index;
	struct statx st;

	if (stamp_read(m->dir, "", &st) < 0)
		return err_set(e, errno, "read the workspace");
	if (st.stx_nlink == 0)
		return err_set(e, 0,
			       "the workspace has been deleted; make the directory again, "
			       "stop the session, and roll back with --everything");
	m->owner = st.stx_uid;
	take_status(l, m->top, &st);
	return 0;
}

int file_index_walk(struct file_index *m, struct nodes *to_read, struct err *e)
{
	struct level l = { .file_index = m, .now = stamp_now() };
	int result = check_top(&l, e);

	nodes_add(&l.dirs, m->top);
	while (result == 0 && l.dirs.count) {
		struct pool_job job = { .count = l.dirs.count,
					.step = 1,
					.threads = l.dirs.count / DIRECTORIES_PER_THREAD,
					.run = visit,
					.arg = &l };
		struct nodes next = { 0 };

		result = pool_run(&job, e);
		for (size_t i = 0; i < l.dirs.count; i++) {
			gather(l.dirs.items[i], &next, to_read);
			l.seen += l.dirs.items[i]->count;
		}
		free(l.dirs.items);
		l.dirs = next;
		if (m->progress)
			m->progress(m->arg, l.seen, 0);
	}
	free(l.dirs.items);
	return result;
}
