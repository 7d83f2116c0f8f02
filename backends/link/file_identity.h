/* What tells whether a file inside a sandbox is a given file of the host's. It is never read. */
#pragma once

#include "backends/link/link.h"

struct mark {
	uint64_t filesystem; /* Its type, as statfs gives it. */
	uint64_t device, inode;
	uint64_t changed; /* In microseconds. */
	uint64_t shape;   /* Sums up its type, size and time of writing. */
};

/* Fails with errno. */
int mark_of(const char *path, struct mark *out);

/* Only one kernel gives a file the same numbers on both sides; between two, times must do. */
bool mark_same(const struct mark *a, const struct mark *b, bool one_kernel);

void mark_write(struct buf *out, const struct mark *mark);
struct mark mark_read(struct reader *r);
