/*
 * Writes the change log (log.h), and saves what each change would destroy. Whatever it has written
 * outlasts the death of its process at any moment. It keeps nothing that a new writer would miss.
 */
#pragma once

#include "base/dict.h"
#include "base/strv.h"
#include "secrets/secret.h"
#include "session/guard/record/log.h"
#include "session/guard/record/pathmap.h"
#include "session/guard/rule/file_change.h"

/* The caller fills the first members, which are borrowed, and leaves the rest zero. */
struct log_writer {
	int root, dir; /* The tree, and the log's directory. */
	const struct secret *key;
	bool (*is_secret)(void *arg, const struct file_ref *file);
	void (*busy)(void *arg); /* Called during long work. May be NULL. */
	void *arg;
	bool of_git; /* The tree is a git directory. */

	const uint64_t *counter; /* LOG_COUNTER, mapped. */
	uint64_t number, end;    /* Of the segment. With an end of 0 there is none. */
	int fd;
	struct pathmap paths;
	bool moved, unsaved, discards;
	bool noted;             /* The last change is in the log, saved or not. */
	uint64_t edit_bytes[2]; /* Spent on new files, and on those that existed. */
	uint64_t move;          /* The entry of the rename that has begun, or 0. */
	struct buf record, bytes;

	struct dict names;   /* By inode, a dict of the paths of files that have several. */
	bool searched;       /* The whole tree was searched for those. */
	struct dict links;   /* By inode, the name of each IMAGE_LINK. */
	struct strv aliases; /* The other names of the file whose change has begun. */
};

/*
 * Call it before the change, which must not be made if this returns an errno value. With `unsaved`
 * it notes what it can, and returns 0.
 */
int log_begin(struct log_writer *w, const struct file_change *change, bool unsaved);

/* Call it after the change, and before the next one begins. `error` is 0 or why it failed. */
void log_end(struct log_writer *w, const struct file_change *change, int error);

/* Sets `discards` in the entries that follow. */
void log_set_discards(struct log_writer *w, bool discards);

void log_writer_free(struct log_writer *w);
