#include "session/fileserver/events.h"

#include <dirent.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/watches.h"
#include "session/fileserver/files.h"
#include "session/fileserver/kernel_cache.h"
#include "session/fileserver/threads.h"

enum {
	NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO,
	FILE_EVENTS = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE,
	CHANGED_MAX = 256, /* A watcher inside needs no more to know that much has changed. */
};

void events_watch(struct server *s, struct found *f)
{
	AUTO_FD int dir = openat(f->name ? f->dir : f->file.fd, f->name ? f->name : ".",
				 O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	int watch = dir < 0 || watches_miss_changes(dir)
			    ? -1
			    : watches_add(&s->events.watches, dir,
					  NAME_EVENTS | FILE_EVENTS | IN_EXCL_UNLINK);
	struct stat st;
	uint64_t id;

	s->events.unwatched |= dir >= 0 && watch <= 0;
	if (watch <= 0 || watches_owner(&s->events.watches, watch) ||
	    find_stat(s, dir, "", &st, &id) != 0 || id != f->node->id)
		return;
	f->file.st = st;
	f->node->watch = watch;
	watches_set_owner(&s->events.watches, watch, f->node);
}

static void note_change(struct server *s, const char *path)
{
	if (path && s->events.changed.count < CHANGED_MAX && !strv_has(&s->events.changed, path))
		strv_add(&s->events.changed, path);
}

/* Makes the table agree with the directory. Returns false if it did already. */
static bool correct_name(struct server *s, const struct found *f)
{
	struct inode *there = f->id ? inodes_get(&s->inodes, f->id) : NULL;

	if (f->node ? f->node == there : !f->id)
		return false;
	if (!f->id && files_unborn(f->node))
		return false;
	cache_drop_name(s, f->parent, f->name, f->node);
	if (f->node)
		fuse_lowlevel_notify_inval_inode(s->fuse, f->node->id, -1, 0);
	inodes_name(&s->inodes, f->parent, f->name, there);
	return true;
}

/* The agent's own changes raise events too. They are known by having left what the kernel has. */
static void on_name(struct server *s, struct inode *dir, const char *name, uint32_t what)
{
	AUTO_FOUND struct found f = FOUND_NONE;

	if (what & NAME_EVENTS && s->events.listed != dir->id) {
		s->events.listed = dir->id;
		if (dir->changed_in == s->events.round)
			fuse_lowlevel_notify_inval_inode(s->fuse, dir->id, 0, 0);
		else
			cache_drop(s, dir);
	}
	if (find_name(s, dir->id, name, &f) != 0) {
		/* It has moved, and may be looked up where it is now. */
		f.node = inodes_child(&s->inodes, dir, name);
		if (f.node)
			cache_drop(s, f.node);
		if (what & NAME_EVENTS)
			threads_drop_name(s->threads, dir->id, name);
		return;
	}
	if (guard_hides(s->guard, f.path))
		return;
	bool foreign =
		correct_name(s, &f) || (what & NAME_EVENTS && dir->changed_in != s->events.round);

	if (f.node && f.node->id == f.id) {
		cache_check(s, f.node, &f.file.st);
		if (what & FILE_EVENTS && f.node->changed_in != s->events.round) {
			cache_drop(s, f.node);
			foreign = true;
		}
	}
	if (foreign && f.id)
		guard_meet(s->guard, f.path, (unsigned char)IFTODT(f.file.st.st_mode));
	if (foreign)
		note_change(s, f.path);
	if (foreign && what & NAME_EVENTS) {
		AUTO_FREE char *above = inodes_path(&s->inodes, dir, NULL);

		note_change(s, above);
	}
}

/* Events for one name come in runs, and a run needs only one look at the file. */
static void on_event(void *arg, const struct watch_event *event)
{
	struct server *s = arg;
	struct inode *dir = event->owner;
	uint32_t what = s->events.run | event->mask;

	s->events.run = event->repeats ? what : 0;
	if (dir && what & IN_IGNORED)
		dir->watch = 0;
	if (!dir)
		events_rescan(s);
	else if (!event->name)
		fuse_lowlevel_notify_inval_inode(s->fuse, dir->id, -1, 0);
	else if (!event->repeats)
		on_name(s, dir, event->name, what);
}

void events_drain(struct server *s)
{
	watches_drain(&s->events.watches, on_event, s);
	s->events.round += s->events.round == UINT32_MAX ? 2 : 1;
	s->events.listed = 0;
}

void events_report(struct server *s)
{
	if (s->events.changed.count)
		channel_send(s->channel, MESSAGE(guard_changed, s->events.changed));
	strv_free(&s->events.changed);
}

/* Returns the node of a name if the kernel has one, which it says by taking an invalidation. */
static struct inode *rescan_name(struct server *s, struct found *f)
{
	if (!f->id || guard_hides(s->guard, f->path))
		return NULL;
	if (fuse_lowlevel_notify_inval_inode(s->fuse, f->id, -1, 0) != 0) {
		threads_drop_name(s->threads, f->parent->id, f->name);
		inodes_name(&s->inodes, f->parent, f->name, NULL);
		return NULL;
	}
	/* How often another server's kernel has looked it up is not known, so it stays. */
	if (!inodes_get(&s->inodes, f->id))
		inodes_add(&s->inodes, f->id)->holds++;
	else if (!f->node || f->node->id != f->id)
		threads_drop_name(s->threads, f->parent->id, f->name);
	f->node = inodes_get(&s->inodes, f->id);
	inodes_name(&s->inodes, f->parent, f->name, f->node);
	cache_drop(s, f->node);
	return f->node;
}

static void drop_missing(struct server *s)
{
	for (size_t i = 0; i < s->inodes.buckets; i++) {
		for (struct inode *node = s->inodes.by_id[i]; node; node = node->next) {
			AUTO_FOUND struct found f = FOUND_NONE;

			if (node->names && find_node(s, node->id, &f) == ESTALE)
				threads_drop_name(s->threads, node->names->parent->id,
						  node->names->name);
		}
	}
}

/* The kernel may remember that these were not there. */
static void drop_new_names(struct server *s, struct inode *node)
{
	AUTO_FOUND struct found dir = FOUND_NONE;
	AUTO_STRV struct strv names = { 0 };

	if (find_open(s, node->id, O_RDONLY | O_DIRECTORY, &dir) == 0)
		dir_list(dir.own, &names);
	for (size_t i = 0; i < names.count; i++)
		if (!inodes_child(&s->inodes, node, names.items[i]))
			threads_drop_name(s->threads, node->id, names.items[i]);
}

static void catch_up(struct server *s, struct inode *node)
{
	AUTO_FOUND struct found f = FOUND_NONE;
	uint64_t stamp = node->stamp;
	int error = find_node(s, node->id, &f);

	if (error == ESTALE && node->names)
		threads_drop_name(s->threads, node->names->parent->id, node->names->name);
	if (error)
		return;
	cache_check(s, node, &f.file.st);
	if (!S_ISDIR(f.file.st.st_mode) || node->stamp == stamp)
		return;
	cache_drop(s, node);
	drop_new_names(s, node);
}

void events_catch_up(struct server *s)
{
	for (size_t i = 0; s->events.unwatched && i < s->inodes.buckets; i++) {
		jailed_busy(s->channel);
		for (struct inode *node = s->inodes.by_id[i]; node; node = node->next)
			if (node->names ? !node->names->parent->watch : node == s->inodes.root)
				catch_up(s, node);
	}
}

void events_rescan(struct server *s)
{
	size_t count = 1, room = 0;
	AUTO_FREE uint64_t *todo = xgrow(NULL, &room, 0, sizeof *todo);

	drop_missing(s);
	cache_drop(s, s->inodes.root);
	for (todo[0] = NODE_ROOT; count;) {
		AUTO_FOUND struct found dir = FOUND_NONE;
		AUTO_STRV struct strv names = { 0 };
		uint64_t id = todo[--count];

		if (find_open(s, id, O_RDONLY | O_DIRECTORY, &dir) != 0)
			continue;
		if (!dir.node->watch)
			events_watch(s, &dir);
		dir_list(dir.own, &names);
		jailed_busy(s->channel);
		for (size_t i = 0; i < names.count; i++) {
			AUTO_FOUND struct found f = FOUND_NONE;

			if (find_name(s, id, names.items[i], &f) != 0 || !rescan_name(s, &f) ||
			    !S_ISDIR(f.file.st.st_mode) || f.id == NODE_ROOT)
				continue;
			todo = xgrow(todo, &room, count, sizeof *todo);
			todo[count++] = f.id;
		}
	}
}
