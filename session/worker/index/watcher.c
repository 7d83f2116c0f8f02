#include "session/worker/index/watcher.h"

#include <linux/magic.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "base/mem.h"

enum {
	NAMING = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO,
	WRITING = IN_MODIFY | IN_CLOSE_WRITE,
	EVENTS = NAMING | WRITING | IN_ATTRIB | IN_EXCL_UNLINK,
	DRAIN_STEP = 32768,
	DRAIN_ROUNDS = 256, /* A writer that never rests must not keep the caller here. */
};

static bool is_shared_filesystem(int top)
{
	static const uint32_t shared[] = { NFS_SUPER_MAGIC,  SMB2_SUPER_MAGIC, CIFS_SUPER_MAGIC,
					   FUSE_SUPER_MAGIC, V9FS_MAGIC,       CEPH_SUPER_MAGIC,
					   AFS_FS_MAGIC };
	struct statfs fs;

	for (size_t i = 0; i < COUNT(shared) && (i || fstatfs(top, &fs) == 0); i++)
		if ((uint32_t)fs.f_type == shared[i])
			return true;
	return false;
}

void watcher_open(struct watcher *w, int top, bool wanted)
{
	*w = (struct watcher){ .fd = wanted ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1 };
	pthread_mutex_init(&w->lock, NULL);
	if (!wanted)
		w->blind = "the session has ended";
	else if (w->fd < 0)
		w->blind = "the limit fs.inotify.max_user_instances is reached";
	else if (is_shared_filesystem(top))
		w->blind = "its filesystem does not report every change";
}

void watcher_close(struct watcher *w)
{
	fd_drop(&w->fd);
	free(mem_take(&w->dirs));
	w->room = 0;
}

static int add_watch(const struct watcher *w, int fd)
{
	char path[32];

	/* By its descriptor, because its name could be swapped for a link. */
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
	return inotify_add_watch(w->fd, path, EVENTS | IN_ONLYDIR);
}

static struct node *directory_of(const struct watcher *w, int watch)
{
	return watch > 0 && (size_t)watch < w->room ? w->dirs[watch] : NULL;
}

/* A directory that was renamed keeps its watch, which its new node may have claimed already. */
static void release(struct watcher *w, struct node *dir)
{
	if (directory_of(w, dir->watch) == dir) {
		inotify_rm_watch(w->fd, dir->watch);
		w->dirs[dir->watch] = NULL;
	}
	dir->watch = 0;
}

static void claim(struct watcher *w, struct node *dir, int watch)
{
	if (watch != dir->watch)
		release(w, dir);
	if ((size_t)watch >= w->room) {
		size_t room = 2 * (size_t)watch;

		w->dirs = xreallocarray(w->dirs, room, sizeof(void *));
		memset(w->dirs + w->room, 0, (room - w->room) * sizeof(void *));
		w->room = room;
	}
	w->dirs[watch] = dir;
	dir->watch = watch;
}

void watcher_add(struct watcher *w, struct node *dir, int fd)
{
	if (w->fd < 0)
		return;
	pthread_mutex_lock(&w->lock);
	int watch = add_watch(w, fd);

	if (watch > 0)
		claim(w, dir, watch);
	else
		w->blind = errno == ENOSPC ? "the limit fs.inotify.max_user_watches is reached"
					   : "a directory cannot be watched";
	pthread_mutex_unlock(&w->lock);
}

void watcher_remove(struct watcher *w, struct node *dir)
{
	if (!dir->watch)
		return;
	pthread_mutex_lock(&w->lock);
	release(w, dir);
	pthread_mutex_unlock(&w->lock);
}

static void note_name(struct watcher *w, struct node *dir, const struct inotify_event *event)
{
	struct node *node = node_child(dir, event->name);

	if (event->mask & NAMING)
		node_mark(dir, NODE_READ);
	if (!node) {
		/*
		 * It came and went unseen, and may have been a link to a file that is still here.
		 */
		w->doubt |= (event->mask & IN_DELETE) != 0;
		return;
	}
	node_mark(node, NODE_CHECK | (event->mask & (NAMING | WRITING) ? NODE_READ : 0));
	if (event->mask & NAMING && node->entry.kind == ENTRY_DIR)
		node->flags |= NODE_SWEEP;
}

static bool note(struct watcher *w, struct node *top, const struct inotify_event *event)
{
	struct node *dir = directory_of(w, event->wd);

	if (event->mask & IN_Q_OVERFLOW)
		node_mark(top, NODE_SWEEP);
	else if (!dir)
		return false;
	else if (event->len)
		note_name(w, dir, event);
	else
		node_mark(dir, NODE_CHECK);
	return true;
}

bool watcher_drain(struct watcher *w, struct node *top)
{
	alignas(struct inotify_event) char events[DRAIN_STEP];
	bool any = false;

	for (int round = 0; w->fd >= 0; round++) {
		ssize_t got = read(w->fd, events, sizeof events);

		if (got <= 0)
			break;
		for (ssize_t at = 0; at < got;) {
			const struct inotify_event *event = (void *)(events + at);

			any |= note(w, top, event);
			at += (ssize_t)(sizeof *event + event->len);
		}
		if (round == DRAIN_ROUNDS) {
			node_mark(top, NODE_SWEEP);
			return true;
		}
	}
	return any;
}
