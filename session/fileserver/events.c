#include "session/fileserver/events.h"

#include <dirent.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/watches.h"
#include "session/fileserver/files.h"
#include "session/fileserver/kernel_cache.h"

enum {
	NAME_EVENTS = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO,
	FILE_EVENTS = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE,
	CHANGED_MAX = 256, /* A watcher inside needs no more to know that much has changed. */
};

struct events {
	struct server *server;
	struct watches watches; /* Their owners are nodes. */
	uint32_t round;
	uint32_t run;        /* The masks so far of a run of events for one name. */
	struct strv changed; /* By the host, since the last report. */
	uint64_t listed;     /* The directory whose listing was last dropped in this round. */
};

struct events *events_new(struct server *s)
{
	struct events w = { .server = s, .round = 1 };

	watches_open(&w.watches);
	return xmemdup(&w, sizeof w);
}

int events_fd(const struct events *w)
{
	return w->watches.fd;
}

uint32_t events_round(const struct events *w)
{
	return w->round;
}

void events_watch(struct events *w, struct found *f)
{
	AUTO_FD int dir = openat(f->name ? f->dir : f->file.fd, f->name ? f->name : ".",
				 O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	int watch =
		dir < 0 || watches_miss_changes(dir)
			? -1
			: watches_add(&w->watches, dir, NAME_EVENTS | FILE_EVENTS | IN_EXCL_UNLINK);
	struct stat st;
	uint64_t id;

	if (watch <= 0 || watches_owner(&w->watches, watch) ||
	    find_stat(w->server, dir, "", &st, &id) != 0 || id != f->node->id)
		return;
	f->file.st = st;
	f->node->watch = watch;
	watches_set_owner(&w->watches, watch, f->node);
}

void events_unwatch(struct events *w, const struct inode *node)
{
	watches_remove(&w->watches, node->watch);
}

static void note_change(struct events *w, const char *path)
{
	if (path && w->changed.count < CHANGED_MAX && !strv_has(&w->changed, path))
		strv_add(&w->changed, path);
}

/* Makes the table agree with the directory. Returns false if it did already. */
static bool correct_name(struct server *s, const struct found *f)
{
	struct inode *there = f->id ? inodes_get(&s->inodes, f->id) : NULL;

	if (f->node ? f->node == there : !f->id)
		return false;
	if (f->node && !f->id && f->node->open && f->node->open->unborn)
		return false;
	cache_drop_name(s, f->parent, f->name);
	if (f->node)
		fuse_lowlevel_notify_inval_inode(s->fuse, f->node->id, -1, 0);
	inodes_name(&s->inodes, f->parent, f->name, there);
	return true;
}

/* The agent's own changes raise events too. They are known by having left what the kernel has. */
static void on_name(struct events *w, struct inode *dir, const char *name, uint32_t what)
{
	struct server *s = w->server;
	AUTO_FOUND struct found f = FOUND_NONE;

	if (what & NAME_EVENTS && w->listed != dir->id) {
		w->listed = dir->id;
		if (dir->changed_in == w->round)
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
			cache_drop_name(s, dir, name);
		return;
	}
	if (guard_hides(s->guard, f.path))
		return;
	bool foreign = correct_name(s, &f) || (what & NAME_EVENTS && dir->changed_in != w->round);

	if (f.node && f.node->id == f.id) {
		cache_check(s, f.node, &f.file.st);
		if (what & FILE_EVENTS && f.node->changed_in != w->round) {
			cache_drop(s, f.node);
			foreign = true;
		}
	}
	if (foreign && f.id)
		guard_meet(s->guard, f.path, (unsigned char)IFTODT(f.file.st.st_mode));
	if (foreign)
		note_change(w, f.path);
	if (foreign && what & NAME_EVENTS) {
		AUTO_FREE char *above = inodes_path(&s->inodes, dir, NULL);

		note_change(w, above);
	}
}

/* Events for one name come in runs, and a run needs only one look at the file. */
static void on_event(void *arg, const struct watch_event *event)
{
	struct events *w = arg;
	struct inode *dir = event->owner;
	uint32_t what = w->run | event->mask;

	w->run = event->repeats ? what : 0;
	if (dir && what & IN_IGNORED)
		dir->watch = 0;
	if (!dir)
		events_rescan(w);
	else if (!event->name)
		fuse_lowlevel_notify_inval_inode(w->server->fuse, dir->id, -1, 0);
	else if (!event->repeats)
		on_name(w, dir, event->name, what);
}

void events_drain(struct events *w)
{
	watches_drain(&w->watches, on_event, w);
	w->round += w->round == UINT32_MAX ? 2 : 1;
	w->listed = 0;
}

bool events_has_news(const struct events *w)
{
	return w->changed.count > 0;
}

void events_report(struct events *w)
{
	if (w->changed.count)
		channel_send(w->server->channel, MESSAGE(guard_changed, w->changed));
	strv_free(&w->changed);
}

/* Returns the node of a name if the kernel has one, which it says by taking an invalidation. */
static struct inode *rescan_name(struct server *s, struct found *f)
{
	if (!f->id || guard_hides(s->guard, f->path))
		return NULL;
	if (fuse_lowlevel_notify_inval_inode(s->fuse, f->id, -1, 0) != 0) {
		cache_drop_name(s, f->parent, f->name);
		inodes_name(&s->inodes, f->parent, f->name, NULL);
		return NULL;
	}
	/* How often another server's kernel has looked it up is not known, so it stays. */
	if (!inodes_get(&s->inodes, f->id))
		inodes_add(&s->inodes, f->id)->holds++;
	else if (!f->node || f->node->id != f->id)
		cache_drop_name(s, f->parent, f->name);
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
				cache_drop_name(s, node->names->parent, node->names->name);
		}
	}
}

void events_rescan(struct events *w)
{
	struct server *s = w->server;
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
			events_watch(w, &dir);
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
