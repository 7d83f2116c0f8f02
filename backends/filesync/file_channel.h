/*
 * The line: a machine's second byte stream, between the disk sync on the host and the VM init in
 * the guest. Numbers and fields are as in backends/link/protocol.h; a long is two numbers, high
 * first. Nothing here blocks. The host trusts none of it.
 */
#pragma once

#include "backends/link/link.h"

enum { LINE_CHUNK = 64 << 10, LINE_BODY_MAX = 1 << 20, LINE_SEED = 32 };

enum line_type {
	LINE_READY = 1, /* From the guest: it has booted, and has seen nothing of a session yet. */
	LINE_SETUP,     /* From the host, once: see backends/filesync/setup.h. */
	/*
	 * From the host, after its changes: an id, a barrier_kind, the time in milliseconds (long)
	 * and a field of entropy. The guest sends its own changes and then the id.
	 */
	LINE_BARRIER,
	LINE_FAILED,    /* From the guest: a field that says why it cannot go on. */
	LINE_FULL,      /* From the guest: its disk has filled. */
	LINE_KEPT_BOTH, /* From the guest: a field with the new path of its version of a file. */

	/*
	 * What is now at a path. The host numbers its items, and the guest's carry the last number
	 * that it has applied. Then a mode (0: nothing), size and mtime in nanoseconds (longs), and
	 * fields with the path and a link's text. A file goes on with LINE_DATA and LINE_DONE.
	 */
	LINE_ITEM,
	LINE_DATA,  /* An offset (long), then bytes. */
	LINE_DONE,  /* Whether the whole file could be read. */
	LINE_RETRY, /* From the host: a field with a path that it could not store. */
};

enum barrier_kind {
	BARRIER_SETTLE,
	BARRIER_FREEZE, /* Tasks stop first, and both sides are silent afterwards. */
	BARRIER_THAW, /* Sets the clock, reseeds, and lets tasks run. The first starts the init. */
};

struct line {
	int fd;
	struct buf in, out;
	size_t taken; /* How much of `in` line_next has given out. */
};

/* Takes fd, or -1, and drops what was under way. */
void line_attach(struct line *line, int fd);

void line_send(struct line *line, enum line_type type, const struct buf *body);
short line_events(const struct line *line); /* For poll. */

/* Each moves what it can. line_read fails once the other side has gone. */
void line_write(struct line *line);
int line_read(struct line *line);

/* 1 with a message, which lasts until line_read; 0 with none; -1 for nonsense. */
int line_next(struct line *line, enum line_type *type, struct reader *body);

void line_long(struct buf *out, int64_t number);
int64_t line_take_long(struct reader *r);
