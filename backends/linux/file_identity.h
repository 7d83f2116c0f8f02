/* What tells whether a file inside a sandbox is a given file of the host's. It is never read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct file_identity {
	uint64_t filesystem; /* Its type, as statfs gives it. */
	uint64_t device, inode;
	uint64_t changed; /* In microseconds. */
	uint64_t shape;   /* Sums up its type, size and time of writing. */
};

/* Fails with errno. */
int file_identity_of(const char *path, struct file_identity *out);

/* Only one kernel gives a file the same numbers on both sides; between two, times must do. */
bool file_identity_same(const struct file_identity *a, const struct file_identity *b,
			bool one_kernel);
