/* The file index's tree: one node for each name in the workspace. */
#pragma once

#include <sys/stat.h>

#include "session/worker/store/tree.h"

enum node_flag {
	/* Work for the next scan. */
	NODE_CHECK = 1 << 0,   /* Its status may have changed. */
	NODE_READ = 1 << 1,    /* Its contents may have: a file's bytes, a directory's names. */
	NODE_SWEEP = 1 << 2,   /* Check everything below it. */
	NODE_BELOW = 1 << 3,   /* There is work below it. */
	NODE_CHANGED = 1 << 4, /* Its parent's tree is out of date. */

	/* These hold for a directory if they hold for anything in it. */
	NODE_UNSTORED = 1 << 5, /* It may not be in the store. */
	NODE_LINKED = 1 << 6,   /* It has another name, through which it can change unseen. */
	NODE_HAS_OUT = 1 << 7,  /* It is left out. */

	NODE_RACY = 1 << 8,    /* Its stamp does not prove that it is unchanged. */
	NODE_KEPT = 1 << 9,    /* A directory that has been in a checkpoint. */
	NODE_FORCED = 1 << 10, /* Stored whatever its size, because a rollback replaces it. */

	/* What the rules said. */
	NODE_COVERED = 1 << 11, /* It is, or is below, a path that --cover names. */
	NODE_IN_GIT = 1 << 12,
	NODE_PARTIAL = 1 << 13, /* Left out but for something below it that --cover names. */

	NODE_SEEDED = 1 << 14, /* A directory whose children are still as lower_seed made them. */
};

/* Times are in nanoseconds. */
struct stamp {
	uint64_t inode, size;
	int64_t modified, changed;
};

struct node {
	struct entry entry;
	struct stamp stamp;
	struct node *parent;
	struct node **children; /* Sorted by name. */
	uint32_t count;
	uint32_t flags;
	int watch; /* A directory's inotify watch, or 0. */
	char name[];
};

struct node *node_new(struct node *parent, const char *name, size_t length);

/* The node that a live entry is part of. */
struct node *node_of(const struct entry *entry);

struct listing node_listing(const struct node *dir); /* Borrows from dir. */
struct node *node_child(const struct node *dir, const char *name);
struct node *node_find(struct node *top, const char *path);

/* Replaces what is in out with the node's path from the top, for which it is "". */
void node_path(const struct node *node, struct buf *out);
int node_open(int top, const struct node *dir); /* -1 and errno. */

/* Gives the next scan work. */
void node_mark(struct node *node, uint32_t flags);

/* `name` may be "". No link is followed. */
int stamp_read(int dir, const char *name, struct statx *st);
struct stamp stamp_of(const struct statx *st);
bool stamp_same(const struct stamp *a, const struct stamp *b);

/* The clock that files' times are taken from. */
int64_t stamp_now(void);

/* Whether a write after `now` could leave this stamp as it is. */
bool stamp_racy(const struct stamp *stamp, int64_t now);
