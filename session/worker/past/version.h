/*
 * Takes the session's changes to one path back out of it, newest first. Where someone else has
 * changed the file since, it merges; where that fails, it stops at their version.
 */
#pragma once

#include "session/worker/past/changelog.h"

enum version_source { FROM_PRESENT, FROM_IMAGE, FROM_MERGE, FROM_NOWHERE };

/* A file or a link holds the first status.size bytes of its source. */
struct version {
	struct status status;
	enum version_source source;
	struct log_position image;
	char *merged;
};

struct rewinder {
	const struct changelog *log;
	/* Appends what a path holds now. `path` is the rewind's own member `arg`. */
	int (*read_present)(const void *path, struct buf *out, struct err *e);
};

struct rewind {
	struct version now;
	const void *arg;
	const char *conflict;       /* Why it has stopped, for the user; or NULL. */
	struct log_position latest; /* The newest of the changes that are not yet merged out. */
	struct version *before;     /* What was there before those, or NULL if there are none. */
	int64_t since;              /* When `now` was changed by the session, or 0 for not yet. */
	uint64_t void_from;         /* Unless 0, a rollback wiped out this segment and later. */
	bool overruled;             /* `force` has dropped someone else's change. */
	struct log_position origin; /* The oldest entry that it has taken back. */
	bool attributes_set;        /* One of those changed its extended attributes. */
};

/* With `force`, whatever others did to the path is dropped too. */
void rewind_step(const struct rewinder *w, struct rewind *r, const struct log_entry *entry,
		 bool force);

/* Call it before `now` or `conflict` is used. More steps may follow. */
void rewind_settle(const struct rewinder *w, struct rewind *r);

/* That entry, or one that is all zero. */
struct log_entry rewind_origin(const struct rewind *r);

/* Makes `now` what the path holds. */
void rewind_reset(struct rewind *r, const struct status *present);
void rewind_free(struct rewind *r);

bool version_has_bytes(const struct version *v); /* It is a file or a link. */

/* Fills an empty buffer with r->now. EFBIG past LOG_SEALED_MAX. */
int rewind_read(const struct rewinder *w, const struct rewind *r, struct buf *out, struct err *e);
