#include "session/worker/index/watcher.h"

#include <errno.h>

enum {
	NAMING = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO,
	WRITING = IN_MODIFY | IN_CLOSE_WRITE,
	EVENTS = NAMING | WRITING | IN_ATTRIB | IN_EXCL_UNLINK,
};

void watcher_open(struct watcher *w, int top, bool wanted)
{
	*w = (struct watcher){ .watches.fd = -1 };
	if (wanted)
		watches_open(&w->watches);
	pthread_mutex_init(&w->lock, NULL);
	if (!wanted)
		w->blind = "the session has ended";
	else if (w->watches.fd < 0)
		w->blind = "the limit fs.inotify.max_user_instances is reached";
	else if (watches_miss_changes(top))
		w->blind = "its filesystem does not report every change";
}

/* A directory that was renamed keeps its watch, which its new node may have claimed already. */
static void release(struct watcher *w, struct node *dir)
{
	if (watches_owner(&w->watches, dir->watch) == dir)
		watches_remove(&w->watches, dir->watch);
	dir->watch = 0;
}

static void claim(struct watcher *w, struct node *dir, int watch)
{
	if (watch != dir->watch)
		release(w, dir);
	watches_set_owner(&w->watches, watch, dir);
	dir->watch = watch;
}

void watcher_add(struct watcher *w, struct node *dir, int fd)
{
	if (w->watches.fd < 0)
		return;
	pthread_mutex_lock(&w->lock);
	int watch = watches_add(&w->watches, fd, EVENTS | IN_ONLYDIR);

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

static void note_name(struct watcher *w, struct node *dir, const struct watch_event *event)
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

struct drain {
	struct watcher *watcher;
	struct node *top;
	bool any;
};

static void note(void *arg, const struct watch_event *event)
{
	struct drain *d = arg;

	d->any = true;
	if (!event->owner)
		node_mark(d->top, NODE_SWEEP);
	else if (event->name)
		note_name(d->watcher, event->owner, event);
	else
		node_mark(event->owner, NODE_CHECK);
}

bool watcher_drain(struct watcher *w, struct node *top)
{
	struct drain d = { w, top, false };

	if (watches_drain(&w->watches, note, &d) == WATCHES_FLOODED)
		node_mark(top, NODE_SWEEP);
	return d.any;
}
