/*
 * What the supervisor and a guard say to each other, whichever transport runs it. A new process
 * gets each rule's setup, and then the transport's own, which has the guard_tree.
 */
#pragma once

#include "session/guard/holds/messages.h"
#include "session/guard/masks/messages.h"

struct guard_tree {
	const char *root;   /* On the host. */
	const char *target; /* Inside, which differs for a staged copy. */
	bool writable;
	struct strv hidden, read_only; /* Paths below it. */
	int64_t disk_floor;            /* As in struct default_limits. */
	bool is_overlay;               /* `root` is only the upper layer of this mount. */
	struct descriptor overlay;
};
LAYOUT(guard_tree, FIELD(root), FIELD(target), FIELD(writable), FIELD(hidden), FIELD(read_only),
       FIELD(disk_floor), FIELD(is_overlay), FIELD(overlay))

/* From the guard: it has begun to refuse writes, to leave this many bytes free. */
struct guard_at_floor {
	int64_t bytes;
};
LAYOUT(guard_at_floor, FIELD(bytes))

/* A call, answered once the host and the sandbox see the same files. One is open at a time. */
struct guard_settle {
	unsigned moment; /* An enum sandbox_moment. */
};
LAYOUT(guard_settle, FIELD(moment))

struct guard_settled {
	int64_t waiting; /* Changes that a rule holds back, and that another call may deliver. */
};
LAYOUT(guard_settled, FIELD(waiting))

/* From the guard: it has taken up work that the supervisor may not have seen come. */
LAYOUT_EMPTY(guard_active)

/* From the guard: the host has changed these, and the sandbox can see that now. */
struct guard_changed {
	struct strv paths;
};
LAYOUT(guard_changed, FIELD(paths))

/* Only for a tree that is recorded. */
struct record_setup {
	const char *dir;       /* The change log's. */
	struct descriptor key; /* Yields the local key. */
	bool unsaved;          /* What cannot be saved may be changed anyway. */
	bool of_git;           /* The tree is a repository outside the workspace. */
};
LAYOUT(record_setup, FIELD(dir), FIELD(key), FIELD(unsaved), FIELD(of_git))

/* From the guard: the list of reads has grown. It does not say so again before record_seen. */
LAYOUT_EMPTY(record_read)
LAYOUT_EMPTY(record_seen)

/* From the guard, each time that a change has to wait because the file cannot be saved. */
struct record_stuck {
	const char *path;
	int64_t size;
	int error;
};
LAYOUT(record_stuck, FIELD(path), FIELD(size), FIELD(error))

/* These two are for all the changes that wait. */
LAYOUT_EMPTY(record_retry)

struct record_answer {
	bool allowed, always;
};
LAYOUT(record_answer, FIELD(allowed), FIELD(always))
