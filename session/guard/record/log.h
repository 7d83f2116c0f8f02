/*
 * The change log: what a session did to its workspace, and what each change destroyed. It is a
 * directory of numbered segments, each with one writer. A checkpoint takes a number too, its epoch,
 * so the changes since a checkpoint are the segments with higher numbers.
 *
 * A segment, N.log, is LOG_MAGIC and then records: a 32-bit length, a type, and the members below
 * in their order, big-endian. Records are only appended, but an entry's `after` is rewritten.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"

#define LOG_DIRECTORY "changes" /* In the session's directory. */
#define LOG_COUNTER "counter"   /* The last number that was taken, in 8 bytes. */
#define LOG_FIRST_PENDING                                                                          \
	"unscanned"                /* There while checkpoint 0 is still to be made from the log. */
#define LOG_INTENT "rollback.json" /* There while a rollback is unfinished. */
#define LOG_TEMPORARY                                                                              \
	".bellglass-" /* Begins the name of a file that a rollback is still writing. */
#define LOG_MAGIC "bellglass change log 2\n"
#define LOG_MAGIC_1 "bellglass change log 1\n" /* The same, but no entry has details. */
#define LOG_NO_ID UINT32_MAX

enum {
	LOG_TEXT_MAX = 1 << 20, /* A larger file is not merged. */
	LOG_SEALED_MAX = 32 << 20,
	LOG_AFTER_AT = 5, /* Where `after` lies in an entry. */
};

/* Enough of a status to tell that someone else has changed a path. Zero is nothing. */
struct status {
	uint32_t mode;
	uint64_t inode, size;
	int64_t modified; /* All times are in nanoseconds since 1970. */
};
struct status status_of(const struct stat *st);
bool status_same(const struct status *a, const struct status *b); /* Whatever the permissions. */

/* The status of a path below root, which may be "". Nothing there is no error. -1 and errno. */
int status_read(int root, const char *path, struct stat *out);

enum log_type { LOG_CHANGE = 'C', LOG_MOVE = 'M', LOG_EXCHANGE = 'X', LOG_EDIT = 'E' };
enum log_state { LOG_BUSY, LOG_DONE, LOG_FAILED };

/* Where the old contents are. */
enum log_image {
	IMAGE_NONE,   /* It had none. */
	IMAGE_PREFIX, /* Still at the start of the file. */
	IMAGE_INLINE,
	IMAGE_SEALED, /* Inline too. */
	IMAGE_COPY,   /* In the file N.OFFSET, named after the entry. */
	IMAGE_LINK,   /* Likewise, but that is the very inode. */
	IMAGE_LOST,   /* The user let the change go on unsaved. */
	IMAGE_KINDS
};

/* How the new contents are known: one of these, or the offset of the last edit. */
enum { EDITS_UNKNOWN, EDITS_AS_BEFORE, EDITS_EMPTY };

struct log_after {
	uint8_t state;
	int64_t time;
	struct status status;
	uint64_t edits;
};

/* The rest of what a path had before a change: see details.h. With `links` of 0, it is unknown. */
struct log_details {
	uint32_t links, uid, gid;
	bool sets_attributes;   /* The change is to those. */
	const char *attributes; /* With a 32-bit length. */
	size_t size;
};

/* Changes to one path with nobody else's in between; or a rename of `data` to `path`. */
struct log_entry {
	uint8_t type;
	struct log_after after;
	int64_t time;
	struct status before; /* For a rename, of what moves. */
	uint8_t image;
	bool discards;    /* In the top bit of that: a rollback takes back the user's own edit. */
	const char *path; /* With a 32-bit length and its NUL. */
	struct log_details details; /* Only if the next bit of `image` is set. */
	const char *data;           /* The rest of the record. */
	size_t size;

	/* Not stored. */
	const struct log_segment *segment;
	uint64_t offset;
};

/* The file gets `length`, and then `size` bytes at `at`. */
struct log_edit {
	uint64_t earlier; /* As log_after's `edits`. */
	uint64_t length, at;
	bool sealed;
	const char *data;
	size_t size;
};

/* These append to out. */
void log_encode_after(const struct log_after *after, struct buf *out);
void log_encode_entry(const struct log_entry *entry, struct buf *out);
void log_encode_edit(const struct log_edit *edit, struct buf *out);

struct log_name {
	char text[48];
};
struct log_name log_segment_name(uint64_t number);
struct log_name log_image_name(uint64_t number, uint64_t offset);

/* Takes the next number, which is above `floor` too. Fails with -1 and errno. */
int64_t log_take_number(int dir, int64_t floor);

/* The same, but the number is new also if the counter lost writes with the power. */
int64_t log_mend_counter(int dir, int64_t floor);

bool log_is_empty(int dir);

struct log_segment {
	uint64_t number;
	const uint8_t *bytes;
	size_t size;
};

/*
 * Reads the next entry from *offset on, which starts at 0. False at the end, or at a record that is
 * cut short or damaged. The entry borrows from the segment, and its paths are plain and relative.
 */
bool log_next(const struct log_segment *s, uint64_t *offset, struct log_entry *out);

/* Reads an edit that lies before `limit`. */
bool log_edit_at(const struct log_segment *s, uint64_t offset, uint64_t limit,
		 struct log_edit *out);

bool log_in_git(const char *path); /* Whether it is a .git or inside one. */
int64_t log_now(void);
