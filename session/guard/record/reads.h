/*
 * The files that the agent has opened to read, each once. READS_FILE, in the log's directory, is
 * READS_MAGIC and then for each file the time in milliseconds, a space, its path and a NUL.
 */
#pragma once

#include <sys/types.h>

#include "session/guard/record/pathmap.h"

#define READS_FILE "reads"
#define READS_MAGIC "bellglass reads 1\n"

enum { READS_MAX = 110000 };

struct reads {
	int dir; /* Borrowed. The rest starts as zero. */
	bool opened;
	int fd;
	struct pathmap seen;
};

bool reads_add(struct reads *r, const char *path); /* Whether that was news. */
void reads_free(struct reads *r);

typedef void reads_fn(void *arg, const char *path, int64_t time);

/* Visits the files from *offset on, which starts at 0, and moves it past them. */
void reads_list(int dir, off_t *offset, reads_fn *visit, void *arg);
