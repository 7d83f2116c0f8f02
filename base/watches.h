/*
 * An inotify descriptor, and the owner of each of its watches. The kernel gives a file one watch,
 * whatever its name, so adding it twice gives the same number. Numbers are above 0.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/inotify.h>

struct watches {
	int fd; /* -1 without inotify. Then adding fails, and there are no events. */
	void *owners;
};

void watches_open(struct watches *w);
void watches_close(struct watches *w);

/* Both return the watch's number, or -1 with errno. A descriptor cannot be swapped for a link. */
int watches_add(struct watches *w, int fd, uint32_t events);
int watches_add_path(struct watches *w, const char *path, uint32_t events);

void watches_set_owner(struct watches *w, int number, void *owner);
void *watches_owner(const struct watches *w, int number); /* Or NULL. */
void watches_remove(struct watches *w, int number);       /* 0 is none. */

struct watch_event {
	void *owner; /* NULL if and only if the mask is IN_Q_OVERFLOW: events were lost. */
	int number;
	uint32_t mask;    /* With IN_IGNORED the watch is gone, and is forgotten afterwards. */
	const char *name; /* In the watched directory. NULL for the watched file itself. */
	bool repeats;     /* The next event is about the same name. */
};
typedef void watch_fn(void *arg, const struct watch_event *event);

/* Hands over the waiting events of watches that have an owner. Of a flood, the rest is left. */
enum watches_drained { WATCHES_QUIET, WATCHES_DRAINED, WATCHES_FLOODED };
enum watches_drained watches_drain(struct watches *w, watch_fn *take, void *arg);

/* Whether another machine can change files on fd's filesystem, which inotify would not hear of. */
bool watches_miss_changes(int fd);
