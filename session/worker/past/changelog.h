/* Reads a stretch of the session's change log (session/guard/record/log.h). */
#pragma once

#include "secrets/secret.h"
#include "session/guard/record/log.h"

struct log_position {
	const struct log_segment *segment;
	uint64_t offset;
};

/* The caller fills the first members. The rest starts as zero. */
struct changelog {
	int dir;
	const struct secret *key;
	const struct history *history; /* May be NULL. Tells which rollbacks still stand. */
	int64_t after, until;          /* Epochs. An `until` of 0 is the present. */
	bool of_git;                   /* Its tree is a git directory. */

	struct log_segment *segments;
	size_t segment_count;
	struct log_position *entries; /* Oldest first. */
	size_t count, room;
	size_t renames, unfinished_renames;
};

/* May be called again, to read it afresh. */
int changelog_load(struct changelog *c, struct err *e);
/* Puts what is loaded on the disk, with its saved contents. */
int changelog_flush(const struct changelog *c, struct err *e);
void changelog_free(struct changelog *c);
#define AUTO_CHANGELOG __attribute__((cleanup(changelog_free)))

struct log_entry changelog_entry(struct log_position at);

/* Opens an IMAGE_COPY or IMAGE_LINK. */
int changelog_open_image(const struct changelog *c, const struct log_entry *entry, struct err *e);

/* These fill an empty buffer with the contents before an entry, and after it. */
int changelog_read_before(const struct changelog *c, const struct log_entry *entry, struct buf *out,
			  struct err *e);
bool changelog_read_after(const struct changelog *c, const struct log_entry *entry,
			  struct buf *out);
