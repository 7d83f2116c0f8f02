/*
 * What a store remembers of the files that it has sealed, so as to know them under another name.
 * Zero is empty. Losing it loses no data.
 */
#pragma once

#include "session/worker/store/store.h"

enum { LINEAGE_FILTER = 1 << 13 };

struct lineage {
	struct oidset blobs; /* Each with its plain size as the offset. */
	struct oidset files; /* Hashes of inode and birth, each with its inode as the offset. */
	uint8_t sizes[LINEAGE_FILTER], inodes[LINEAGE_FILTER];
	bool unsaved;
};

void lineage_free(struct lineage *l);

/* Adds what the store has on the disk. */
void lineage_load(struct lineage *l, const struct store *s);
void lineage_save(struct lineage *l, struct store *s); /* Needs the lock. */

/* Notes a sealed blob, and the file that it came from unless fd is -1. */
void lineage_add(struct lineage *l, const git_oid *blob, uint64_t size, int fd);

/* Quick, and seldom true for a size that no sealed file had. */
bool lineage_may_have_size(const struct lineage *l, uint64_t size);
bool lineage_has_blob(const struct lineage *l, const git_oid *oid);
bool lineage_has_file(const struct lineage *l, int fd, uint64_t inode);
