/*
 * Keeps a private copy of a directory in step with it, both ways. The agent works in the copy.
 * Where both sides have changed a file, the host's version keeps the name and the copy's gets a new
 * one; a change outlives a deletion. No link is ever followed, and no socket, FIFO or device is
 * carried. What the two sides last agreed on is journalled, so another process can take over.
 */
#pragma once

#include "session/filesync/messages.h"
#include "session/guard/guard.h"

struct replica_options {
	int root, own;            /* The host's directory, and the replica's own. */
	const char *boot;         /* Tells this boot from others, which may have lost writes. */
	const struct strv *apart; /* Paths on which the sandbox mounts something else. */
	uid_t uid;                /* Whom the copy's files seem to belong to inside. */
	gid_t gid;
	int64_t disk_floor; /* As launch_disk_floor takes it. */
	bool relayed;       /* The agent works in a copy of the copy, so its locks do not show. */
	bool takes_over;    /* From a process that died a moment ago. */

	struct guard *guard; /* It has no rules of its own. */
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

/* How many changes got GUARD_WAIT. */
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
