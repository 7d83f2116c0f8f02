/*
 * Which files the guard masks, read from the marks that it leaves before it lets one be renamed.
 * A scan may meet such a file only under its new name.
 */
#pragma once

#include "base/js.h"
#include "session/guard/masks/mask_marks.h"

/* Zero knows of none. */
struct masked_files {
	char *path;
	struct secret *key;
	struct marks marks;
	bool open;
};

/* From the "key" and "marks" of masks_settings. The file need not exist yet. */
void masked_files_init(struct masked_files *m, const json_t *settings);
void masked_files_free(struct masked_files *m);

/* The formats in which the guard reads a file as of now, or 0. fd may be -1. */
unsigned masked_files_formats(struct masked_files *m, const char *path, int fd, uint64_t inode);
