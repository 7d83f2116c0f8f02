/*
 * Keeps a private copy of a directory in step with it, both ways. The agent works in the copy.
 * Where both sides have changed a file, the host's version keeps the name and the copy's gets a new
 * one; a change outlives a deletion. No link is ever followed, and no socket, FIFO or device is
 * carried. What the two sides last agreed on is journalled, so another process can take over.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "base/strv.h"

/* In a replica's own directory. */
#define REPLICA_FILES "files"
#define REPLICA_JOURNAL "journal"
#define REPLICA_REFUSED "refused"  /* What the rules did not let through. */
#define REPLICA_UNSAVED "unsaved-" /* With a number: what never reached the host. */

/* A name on the host. */
struct replica_name {
	const char *path; /* Below the root. */
	int dir;          /* Holds its last part. */
};

enum replica_act {
	ACT_WRITE, /* A whole file. One that exists keeps its mode. */
	ACT_MODE,
	ACT_TIMES,
	ACT_MKDIR,
	ACT_SYMLINK,
	ACT_LINK,
	ACT_RENAME,
	ACT_REMOVE,
};

struct replica_change {
	enum replica_act act;
	struct replica_name at, from; /* `from` is for ACT_LINK and ACT_RENAME. */
	mode_t mode;
	const char *text; /* A link's. */
	int content;      /* For ACT_WRITE, `size` bytes that nobody else can change. */
	off_t size;

	/* `begin` may set these, to be written instead. They last until `end`. */
	const void *merged;
	size_t merged_size;
};

enum { REPLICA_GO = 0, REPLICA_WAIT = -1 };

/* A replica has no rules of its own. Paths are below the root. */
struct replica_rules {
	bool (*hides)(void *arg, const char *path);
	/* A name of the host's, before it or its neighbours are read. `type` is a DT_ value. */
	void (*meet)(void *arg, const char *path, unsigned char type);
	void (*opened)(void *arg, const char *path); /* The agent has read it. */
	/* As pread. All that goes from a host's file to the copy comes from this... */
	ssize_t (*read)(void *arg, const char *path, int fd, void *bytes, size_t size, off_t at);
	/* ...but that a file for which this is true may be reflinked. */
	bool (*plain)(void *arg, const char *path, int fd);
	/* REPLICA_GO, and then `end` follows; REPLICA_WAIT; or the errno value of a refusal. */
	int (*begin)(void *arg, struct replica_change *change);
	void (*end)(void *arg, int error);
};

enum replica_news {
	REPLICA_KEPT_BOTH, /* The path is the new one of the copy's version. */
	REPLICA_PUT_BACK,  /* With the errno value of the refusal. */
	REPLICA_NOT_SAVED, /* On the host, with an errno value. It is tried again. */
	REPLICA_NOT_COPIED,
	REPLICA_UNWATCHED, /* A directory is scanned instead. */
	REPLICA_DELETED,   /* The copy is being removed from outside. Nothing more is carried. */
	REPLICA_LEFT_OVER, /* The path is the name of a REPLICA_UNSAVED directory. */
};

struct replica_options {
	int root, own;            /* The host's directory, and the replica's own. */
	const char *boot;         /* Tells this boot from others, which may have lost writes. */
	const struct strv *apart; /* Paths on which the sandbox mounts something else. */
	uid_t uid;                /* Whom the copy's files seem to belong to inside. */
	gid_t gid;
	bool relayed;    /* The agent works in a copy of the copy, so its locks do not show. */
	bool takes_over; /* From a process that died a moment ago. */

	const struct replica_rules *rules;
	void (*news)(void *arg, enum replica_news what, const char *path, int error);
	void (*changed)(void *arg, const char *path); /* In the copy, once that is in use. */
	void (*busy)(void *arg, int64_t paths);       /* Often, during long work. */
	void *arg;
};

/* What the options point to must outlive it. The process must ignore SIGIO. */
struct replica *replica_new(const struct replica_options *options);
void replica_free(struct replica *r); /* Leaves the copy. Accepts NULL. */

/* Makes the copy, or picks up the one that is there, whose changes then wait for the first work. */
int replica_start(struct replica *r, struct err *e);
void replica_cancel(struct replica *r); /* From `busy`: gives up making the copy. */

/* For poll: two descriptors, which may be -1, and a timeout. Call replica_work after any. */
void replica_fds(const struct replica *r, int out[2]);
int replica_timeout(const struct replica *r);
void replica_work(struct replica *r);
int replica_changes_fd(const struct replica *r); /* The first of the two, even while it rests. */

/* Carries every change made so far that need not wait. `still`: nothing runs inside. */
void replica_flush(struct replica *r, bool still);

/* How many changes got REPLICA_WAIT. */
size_t replica_waiting(const struct replica *r);

/* These two only take note, so a rule may call them. */
void replica_retry(struct replica *r);
void replica_stale(struct replica *r, const char *path); /* It now reads differently. */

/* The agent has it mapped to write, which raises no event. The next pass compares it. */
void replica_mapped(struct replica *r, const char *path);

/* Once the agent is gone for good: a last flush, which waits for no lock and overlooks nothing. */
void replica_drain(struct replica *r);

/* Then removes the copy, but for what is in it alone. Only replica_free may follow. */
int replica_discard(struct replica *r, struct err *e);
