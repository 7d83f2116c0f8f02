/* The formats of git's objects and packs, from hostile bytes. Nothing here does I/O. */
#pragma once

#include "base/reader.h"
#include "session/worker/store/tree.h"

enum { ODB_ENTRY_HEAD = 32, ODB_PARENTS_MAX = 16 };

/* What stands before an object in a pack. */
struct odb_entry {
	git_object_t type;
	uint64_t size;
	size_t length; /* Of this heading. */
	uint64_t back; /* How far before it a delta's base is; or else, */
	git_oid base;  /* its name. */
};
bool odb_parse_entry(const void *bytes, size_t size, struct odb_entry *out);

/* Fills an empty buffer. Returns 0, EFBIG past max, or EBADMSG. */
int odb_parse_delta(const struct buf *base, const struct buf *delta, uint64_t max, struct buf *out);

struct odb_commit {
	git_oid tree, parents[ODB_PARENTS_MAX];
	size_t parent_count;
	int64_t time; /* The committer's, in seconds. */
	char author[64], subject[160];
};
bool odb_parse_commit(const char *text, struct odb_commit *out);

/* A submodule becomes an ENTRY_OUT that has its commit. Free `out` after a failure too. */
bool odb_parse_tree(const void *bytes, size_t size, struct listing *out);
