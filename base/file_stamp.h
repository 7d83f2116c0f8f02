/* Noticing that a file was replaced, for the price of one stat. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct file_stamp {
	struct stat last; /* Zero for a missing file. */
};

/* Whether the file differs from when this was last called. Call it before reading the file. */
bool file_stamp_update(struct file_stamp *stamp, const char *path);
