/*
 * A lower layer's list of files: a header, the entries, and their names. It is used where it lies,
 * so the sessions that have the same one also share its memory. Entry 0 is the top directory.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/err.h"

#define MANIFEST_FILE "manifest"
#define MANIFEST_MAGIC "bellglass lower layer 1\n"

/* Added to a large entry's name, if a pack of the store has its contents instead of a copy. */
#define MANIFEST_PACK ".pack"
#define MANIFEST_RUNS ".runs"

enum {
	MANIFEST_OID = 20,
	MANIFEST_BLOB_MAX = 8 << 20, /* A larger file is kept beside the manifest. */
};

struct manifest_header {
	char magic[sizeof MANIFEST_MAGIC - 1];
	uint32_t count, names_size;
	uint32_t uid, gid;                 /* The owner of everything. */
	uint8_t fingerprint[MANIFEST_OID]; /* Of the sealing by which no file here is a secret. */
	uint32_t unused;
};

struct manifest_entry {
	uint64_t size;
	int64_t modified, changed; /* In nanoseconds. */
	uint32_t inode;            /* Unique. The original's if possible, which git's index has. */
	uint32_t name;             /* Its place among the names. */
	uint32_t first, count;     /* A directory's entries, which are sorted by name. */
	uint32_t mode;             /* With the type. */
	uint8_t oid[MANIFEST_OID]; /* Its blob. Zeros for a large file that has none. */
};

/* A piece of a large file that lies in a pack as it is. It starts where the one before it ends. */
struct manifest_run {
	uint64_t end;    /* In the file. */
	uint64_t offset; /* Of its start, in the pack. */
};

struct manifest {
	const struct manifest_header *header;
	const struct manifest_entry *entries;
	const char *names;
	size_t size;
};

/* Borrows bytes, which are aligned. Afterwards every index in it is in range, and none loops. */
int manifest_check(struct manifest *m, const void *bytes, size_t size, struct err *e);

/* Maps and checks the manifest in a directory. */
int manifest_open(struct manifest *m, int dir, struct err *e);
void manifest_close(struct manifest *m);

const struct manifest_entry *manifest_find(const struct manifest *m,
					   const struct manifest_entry *dir, const char *name);

/* The name of the file that has a large entry's contents. To be freed. */
char *manifest_large_name(const struct manifest_entry *entry);
