/* Turns inotify's events into work for the file index's next scan. */
#pragma once

#include <pthread.h>

#include "base/watches.h"
#include "session/worker/index/node.h"

struct watcher {
	struct watches watches; /* Each is owned by a directory's node. */
	const char *blind;      /* Why the events cannot be relied on, or NULL. */
	bool doubt;             /* A file may have been changed through a hard link. */
	pthread_mutex_t lock;
};

/* Without `wanted`, or where inotify will not do, it is blind. */
void watcher_open(struct watcher *w, int top, bool wanted);

/* These two may be called from many threads. */
void watcher_add(struct watcher *w, struct node *dir, int fd);
void watcher_remove(struct watcher *w, struct node *dir);

/* Marks the nodes that the waiting events are about. True if there were any. */
bool watcher_drain(struct watcher *w, struct node *top);
