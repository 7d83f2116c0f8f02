/* What one side of a sync knows of each path. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/stat.h>

/* Enough of a stat to tell that a file has changed. A mode of 0 is nothing there. */
struct sync_stat {
	mode_t mode;
	ino_t inode;
	int64_t size, written, changed;
};

struct sync_stat sync_stat_of(const struct stat *st);
bool sync_stat_same(const struct sync_stat *a, const struct sync_stat *b);

TAILQ_HEAD(queue, record);

struct record {
	struct record *parent, *next_alike; /* NULL for "/"; the next with its hash. */
	LIST_HEAD(, record) children;
	LIST_ENTRY(record) sibling;

	struct queue *queue; /* The one that it waits in, or NULL. */
	TAILQ_ENTRY(record) turn;
	int watch; /* 0 for none. */
	struct record *next_watcher;

	struct sync_stat agreed; /* This side's file, as it was when last sent or received. */
	uint32_t sent;           /* The number of the host's last item about it. */
	uint32_t era;            /* When it last changed. */
	bool forced;             /* To be sent whatever a stat says. */
	bool relist;
	char path[];
};

/* Zero is empty. */
struct sync_index {
	struct record **buckets;
	size_t width, count;
	uint64_t seed;
};

/* path is absolute and tidy. It is added, and so are its parents, if they are missing. */
struct record *sync_index_get(struct sync_index *sync_index, const char *path);

/* Calls visit on every record, and frees those with no children for which it returns true. */
void sync_index_sweep(struct sync_index *sync_index, bool (*visit)(void *arg, struct record *r),
		      void *arg);
void sync_index_free(struct sync_index *sync_index);

/* Moves a record to the end of a queue, unless it is in that one; NULL takes it out. */
void record_queue(struct record *r, struct queue *queue);
