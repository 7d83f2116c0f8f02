/* Turns inotify's events into work for the mirror's next scan. */
#pragma once

#include <pthread.h>
#include <sys/inotify.h>

#include "session/workspace/mirror/node.h"

struct watch {
	int fd;            /* -1 when not watching. */
	const char *blind; /* Why the events cannot be relied on, or NULL. */
	bool doubt;        /* A file may have been changed through a hard link. */
	pthread_mutex_t lock;
	struct node **dirs; /* By watch descriptor. */
	size_t room;

	/* Also gets every event, for whoever else has put watches on fd. May be NULL. */
	void (*overhear)(void *arg, const struct inotify_event *event);
	void *arg;
};

/* Without `wanted`, or where inotify will not do, it is blind. */
void watch_open(struct watch *w, int top, bool wanted);
void watch_close(struct watch *w);

/* Adds events to an open directory's watch. Returns the watch descriptor, or -1 and errno. */
int watch_fd(const struct watch *w, int fd, uint32_t events);

/* These two may be called from many threads. */
void watch_add(struct watch *w, struct node *dir, int fd);
void watch_remove(struct watch *w, struct node *dir);

/* Marks the nodes that the waiting events are about. True if there were any. */
bool watch_drain(struct watch *w, struct node *top);
