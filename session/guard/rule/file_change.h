/* What a transport tells the guard: a file, and something that the agent is about to do to one. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/buf.h"

/* All of it is borrowed for one call. */
struct file_ref {
	const char *path; /* Below the tree's root, which is "". NULL once the file has no name. */
	struct stat st;   /* Fresh, of a link itself. st_mode is 0 if nothing is there. */
	int fd;           /* The file, open for reading, writing or as O_PATH; or -1. */
};

enum { GUARD_WHOLE_MAX = 16 << 20 }; /* The largest CHANGE_REPLACE of a masked or held file. */

enum change_kind {
	CHANGE_CREATE,   /* An empty file of `mode`, where nothing is. */
	CHANGE_WRITE,    /* `size` bytes at `offset`. With NULL `bytes`, a hole or zeros. */
	CHANGE_RESIZE,   /* To `size`. */
	CHANGE_REPLACE,  /* The file, made with `mode` if it is missing, gets all of `content`. */
	CHANGE_MODE,     /* To `mode`. */
	CHANGE_METADATA, /* Times or extended attributes. */
	CHANGE_MKDIR,
	CHANGE_SYMLINK, /* With `bytes` as its text, which also ends in a NUL. */
	CHANGE_SPECIAL, /* A FIFO or a socket. */
	CHANGE_LINK,    /* A hard link to `from`. */
	CHANGE_RENAME,  /* `from` moves here, over whatever is here. */
	CHANGE_EXCHANGE,
	CHANGE_REMOVE, /* Anything but a directory that has entries. */
};

struct file_change {
	enum change_kind kind;
	struct file_ref at, from; /* `from` is for LINK, RENAME and EXCHANGE. */
	mode_t mode;
	off_t offset, size;
	const void *bytes;
	bool attributes; /* For CHANGE_METADATA: it is to extended attributes. */

	/* For CHANGE_REPLACE. */
	int content;  /* `size` bytes as the agent wrote them. Read it with pread. */
	bool partial; /* Only a question: more may follow, and nothing will be changed yet. */
	bool merged;  /* Set by the guard: the file must get `real` in place of `content`. */
	struct buf real;

	/* For guard_end: `at` as the change has left it, if the transport has looked. Or zero.
	 */
	struct stat after;
};

static inline bool change_moves(const struct file_change *c)
{
	return c->kind == CHANGE_RENAME || c->kind == CHANGE_EXCHANGE;
}

static inline bool change_has_from(const struct file_change *c)
{
	return change_moves(c) || c->kind == CHANGE_LINK;
}
