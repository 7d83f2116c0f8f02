/* Turns inotify's events into work for the file index's next scan. */
#pragma once

#include <pthread.h>
#include <sys/inotify.h>

#include "session/worker/index/node.h"

struct watcher {
	int fd;            /* -1 when not watching. */
	const char *blind; /* Why the events cannot be relied on, or NULL. */
	bool doubt;        /* A file may have been changed through a hard link. */
	pthread_mutex_t lock;
	struct node **dirs; /* By watch descriptor. */
	size_t room;
};

/* Without `wanted`, or where inotify will not do, it is blind. */
void watcher_open(struct watcher *w, int top, bool wanted);
void watcher_close(struct watcher *w);

/* These two may be called from many threads. */
void watcher_add(struct watcher *w, struct node *dir, int fd);
void watcher_remove(struct watcher *w, struct node *dir);

/* Marks the nodes that the waiting events are about. True if there were any. */
bool watcher_drain(struct watcher *w, struct node *top);
