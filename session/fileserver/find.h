/*
 * From a node or a name to the real file. No link is ever followed. These return 0 or an errno
 * value; ESTALE means that the host has moved the file, and makes the kernel look it up again.
 */
#pragma once

#include "session/fileserver/server.h"

struct found {
	struct file_ref file; /* For the guard. */
	uint64_t id;          /* Of what is there. */
	struct inode *node;   /* NULL for a name that the kernel does not know. */

	struct inode *parent; /* These three are set for a name. */
	int dir;              /* Good until another directory's name is found. */
	const char *name;

	char *path; /* Owned, as these are. */
	int own;
};
#define FOUND_NONE                                                                                 \
	{                                                                                          \
		.file.fd = -1, .dir = -1, .own = -1                                                \
	}
void found_free(struct found *f);
#define AUTO_FOUND __attribute__((cleanup(found_free)))

/* A node's file, with a descriptor of some kind and the path that it has at this moment. */
int find_node(struct server *s, fuse_ino_t id, struct found *out);

/* The same with a new descriptor, opened with these flags, in out->own. */
int find_open(struct server *s, fuse_ino_t id, int flags, struct found *out);

/* A name in a directory. It is no error if nothing is there: out->file.st is then zero. */
int find_name(struct server *s, fuse_ino_t parent, const char *name, struct found *out);

/* Looks again at what was found, after a change. */
int find_again(struct server *s, struct found *f);

/* As fstatat without following, and gives the file's node id. `name` is "" for dir itself. */
int find_stat(const struct server *s, int dir, const char *name, struct stat *st, uint64_t *id);
