/*
 * The workspace as it was last seen, in memory, with every file's hash. Events say where to look,
 * so that bringing it up to date costs what changed. It is walked by descriptor and follows no
 * link.
 */
#pragma once

#include "session/worker/index/coverage.h"
#include "session/worker/index/watcher.h"
#include "session/worker/store/store.h"

struct file_index {
	int dir;
	uid_t owner;
	struct node *top;
	const struct store *store; /* Decides what is sealed, also in scans that store nothing. */
	struct coverage rules;
	struct watcher watcher;

	bool layered;      /* It is an overlay. */
	const char *cache; /* The name of its stat cache, if that is not the usual one. */
	char *witness;     /* The ref that vouches for every node that is not NODE_UNSTORED. */
	uint64_t effort;   /* The reading, in files' worth, that a saved stat cache would spare. */
	bool cache_orphaned; /* The stat cache is damaged, or its witness has gone. */

	uint64_t reading; /* The bytes that the present scan has to read. */

	/* Called now and then during a long scan. total is 0 while files are being counted. */
	void (*progress)(void *arg, size_t done, size_t total);
	void *arg;
};

int file_index_open(struct file_index *m, const char *path, bool watched, struct err *e);
void file_index_close(struct file_index *m);

/* Brings the hashes up to date, by the events so far. Stores nothing. */
int file_index_update(struct file_index *m, struct err *e);

/*
 * The same, but it also looks where events can miss a change, and puts what is new into a store
 * that has begun. Once that is committed under a ref, say so with file_index_stored.
 */
int file_index_capture(struct file_index *m, struct store *s, struct err *e);
void file_index_stored(struct file_index *m, const char *ref);

/* Has the next scan read a file again, whatever its status says. */
void file_index_suspect(struct file_index *m, const char *path);

/* For the file index's own files: the steps of a scan, in order. `s` may be NULL. */
struct nodes {
	struct node **items;
	size_t count, room;
};
void nodes_add(struct nodes *list, struct node *node);
int file_index_walk(struct file_index *m, struct nodes *to_read, struct err *e);
int file_index_read(struct file_index *m, const struct nodes *files, struct store *s,
		    struct err *e);

/* Makes a node something else, dropping its children. ENTRY_NONE has the scan remove it. */
void file_index_become(struct file_index *m, struct node *node, enum entry_kind kind,
		       unsigned mode);
void file_index_drop(struct file_index *m, struct node *node);

/* Records that a node has gone or cannot be read, as errno says. Any other error is returned. */
int file_index_missed(struct file_index *m, struct node *node, struct err *e);
