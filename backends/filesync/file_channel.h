/*
 * The messages of a machine's file channel: its second byte stream, between the disk sync on the
 * host and the VM init in the guest. The guest first sends a pong, once it has booted. The host
 * first sends a machine_setup. The host trusts none of what it gets.
 */
#pragma once

#include <limits.h>

#include "base/ipc/channel.h"

enum { FILE_CHUNK = 64 << 10, FILE_PATH_MAX = 2 * PATH_MAX, BARRIER_SEED = 32 };

enum barrier_kind {
	BARRIER_SETTLE,
	BARRIER_FREEZE, /* Tasks stop first, and both sides are silent afterwards. */
	BARRIER_THAW, /* Sets the clock, reseeds, and lets tasks run. The first starts the init. */
	BARRIER_LAST, /* Tasks stop for good, and the layer is packed. */
};

/* From the host, after its changes. The guest sends its own changes and then barrier_passed. */
struct barrier {
	uint32_t number;
	enum barrier_kind kind;
	int64_t now_ms;
	uint8_t seed[BARRIER_SEED];
};
LAYOUT(barrier, FIELD(number), FIELD(kind), FIELD(now_ms), FIELD(seed))

/* It stands for the barriers before it too. */
struct barrier_passed {
	uint32_t number;
};
LAYOUT(barrier_passed, FIELD(number))

struct guest_failed {
	const char *why;
};
LAYOUT(guest_failed, FIELD_MAX(why, PATH_MAX))

LAYOUT_EMPTY(guest_disk_full)

/* The new path of the guest's version of a file. */
struct guest_kept_both {
	const char *path;
};
LAYOUT(guest_kept_both, FIELD_MAX(path, FILE_PATH_MAX))

/* What is now at a path. A regular file goes on with file_data and file_done. */
struct file_item {
	/* The host numbers its items. The guest's carry the last number that it has applied. */
	uint32_t number;
	uint32_t mode;           /* 0: nothing. */
	int64_t size, written;   /* The time is in nanoseconds. */
	const char *path, *text; /* The text is a link's, or where the guest had a directory. */
};
LAYOUT(file_item, FIELD(number), FIELD(mode), FIELD(size), FIELD(written),
       FIELD_MAX(path, FILE_PATH_MAX), FIELD_MAX(text, PATH_MAX))

struct file_data {
	int64_t offset;
	struct bytes bytes;
};
LAYOUT(file_data, FIELD(offset), FIELD_MAX(bytes, FILE_CHUNK))

struct file_done {
	bool whole; /* All of it could be read. */
};
LAYOUT(file_done, FIELD(whole))

/* From the host: it could not store this. */
struct file_retry {
	const char *path;
};
LAYOUT(file_retry, FIELD_MAX(path, FILE_PATH_MAX))
