/*
 * What is remembered of a project's secrets, as a set of keyed hashes. It lies in a file that every
 * guard of the project appends to, so it outlasts a process and a session.
 *
 * The file is MARKS_HEADER and then records of eight bytes, big-endian: 56 bits of hash, and the
 * bits below. A later record with the same hash adds its bits.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "secrets/secret.h"

#define MARKS_HEADER "marks 1\n"

/* The numbers are part of the hash. */
enum mark_kind {
	MARK_INODE,    /* A number for which there may be a MARK_IDENTITY. */
	MARK_IDENTITY, /* A file that has had a secret name, or secrets. */
	MARK_PATH,     /* Where there were secrets. */
	MARK_KNOWN,    /* A value of the user's. */
	MARK_OWN,      /* A value that the agent wrote first. */
	MARK_PAIRING,  /* A value with the name and the host that the user gave it. */
	MARK_MOVED,    /* The same, as the agent arranged them. */
	MARK_HOST,     /* A value with its host. */
	MARK_STAND_IN, /* A placeholder that the agent was shown. */

	/* These are not stored. */
	MARK_TRANSIENT,
	MARK_GUESS = MARK_TRANSIENT, /* A short value that the agent has tried. */
	MARK_SHOWN_SIZE,
	MARK_SHOWN, /* A whole file, as it was shown. */
};

/* The bits below these are formats. */
enum {
	MARK_SET = 64,
	MARK_LASTING = 128, /* The agent's doing, so it must not be able to crowd the mark out. */
	MARK_FORMATS = MARK_SET - 1,
};

struct marks {
	int fd;
	off_t loaded;
	unsigned char key[16];
	uint64_t *slots;
	size_t count, room;
	int error; /* Why a lasting mark could not be stored, since this was last cleared. */
};

int marks_open(struct marks *marks, const char *path, int flags, const struct secret *key,
	       struct err *e);
void marks_close(struct marks *marks);

/* Takes in what other guards have added. */
void marks_refresh(struct marks *marks);

/* The bits, or 0. */
unsigned marks_get(const struct marks *marks, enum mark_kind kind, const void *bytes, size_t size);
void marks_add(struct marks *marks, enum mark_kind kind, const void *bytes, size_t size,
	       unsigned bits);

/* Marks an open file, which may be O_PATH, by its inode and birth time. */
void marks_add_identity(struct marks *marks, int fd, unsigned bits);

/* False, with no system call, for nearly every file whose identity is not marked. */
bool marks_have_inode(const struct marks *marks, uint64_t inode);

/* The formats that a file or its path has had. path may be NULL, and fd -1. */
unsigned marks_of_file(const struct marks *marks, const char *path, int fd, uint64_t inode);

/* Drops the older half of a long file's marks, but for those that last. Nobody may have it open. */
int marks_compact(int dir, const char *name, struct err *e);
