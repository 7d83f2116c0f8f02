/*
 * Finds files as the host's git would, either as they are or as they would be after a change. It
 * notes every name that it depended on. Paths are absolute, with the tree at its path inside.
 */
#pragma once

#include "session/guard/holds/hold_host.h"

/* Why a name in the tree matters. */
enum hold_watch {
	WATCH_NAME = 1,     /* It is on the way to something. */
	WATCH_FILE = 2,     /* Git reads or runs what is there. */
	WATCH_BELOW = 4,    /* The same for all that is below it. */
	WATCH_SETTINGS = 8, /* A WATCH_FILE that is saved by way of a file beside it. */
	WATCH_BESIDE = 16,  /* The directory of one of those. */
	WATCH_FOREIGN = 32, /* The git directory of a working tree that is not the agent's. */
	WATCH_ABOVE_FOREIGN = 64,
	WATCH_PROGRAM = 128, /* A WATCH_FILE that is run. */
};

/* Set the first three, and zero the rest. */
struct hold_lookup {
	struct hold_host *host;
	const struct file_change *change; /* May be NULL. */
	bool folding;                     /* Take the filesystem to ignore case. */

	bool fold_matters;   /* With `folding`, the outcome could differ. */
	char *blind;         /* A path in the tree that could not be examined, or NULL. */
	struct dict watches; /* By folded path below the root, or by a key from below: why. */
	struct dict stamps;  /* By path: what was there. */
	size_t work;
};

struct hold_file {
	char *path;     /* Link-free. */
	char *source;   /* Where that is before the change; or NULL, and the change brings it. */
	struct stat st; /* st_mode is 0 if nothing is there. */
};

void hold_lookup_end(struct hold_lookup *l);
void hold_file_free(struct hold_file *file);
#define AUTO_HOLD_FILE __attribute__((cleanup(hold_file_free)))

/* The part of path that is below the tree's root, or NULL if it is outside. */
const char *hold_lookup_below(const struct hold_host *host, const char *path);

/* Whether dir/name is there now. */
bool hold_lookup_exists(const struct hold_host *host, const char *dir, const char *name);

/* The type of what is at dir/name, or 0. dir is link-free. It notes nothing. */
mode_t hold_lookup_peek(struct hold_lookup *l, const char *dir, const char *name);

/*
 * Follows a path, and goes on past what is missing. Adds the path and the text of each link of the
 * tree's on the way to `links`, unless that is NULL.
 */
struct hold_file hold_lookup_find(struct hold_lookup *l, const char *path, struct strv *links);

/* Appends a regular file as the agent sees it, or for one outside the tree at least its leads. */
void hold_lookup_read(struct hold_lookup *l, const struct hold_file *file, struct buf *out);

/* Adds the names that a directory of the tree has, and maybe one that it lacks. */
void hold_lookup_list(struct hold_lookup *l, const struct hold_file *dir, struct strv *out);

/* Counts work that the agent could multiply. Past a limit it fails, and the lookup is blind. */
bool hold_lookup_spend(struct hold_lookup *l, const char *path, size_t work);

void hold_lookup_watch(struct hold_lookup *l, const char *path, unsigned why);
void hold_lookup_watch_file(struct hold_lookup *l, const struct hold_file *file, unsigned why);

/* Makes the lookup outdated by any change to a file, or to the names in a directory. */
void hold_lookup_stamp(struct hold_lookup *l, const struct hold_file *file);
bool hold_lookup_outdated(const struct hold_host *host, const struct dict *stamps);

struct hold_inode {
	char key[80];
};

/* Keys for a file under any name; the second only for as long as it is not written. */
struct hold_inode hold_lookup_inode(const struct stat *st);
struct hold_inode hold_lookup_version(const struct stat *st);
