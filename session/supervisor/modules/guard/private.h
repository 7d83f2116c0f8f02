/* What the files of the guard module share. */
#pragma once

#include <sys/queue.h>

#include "base/ipc/helper.h"
#include "session/supervisor/modules/guard/guarded.h"

enum { GUARD_RULES_MAX = 3, GUARD_HANDLERS_MAX = 20, OVERLAYS_MAX = 2 };

struct guarded {
	const struct guard_rule *rules[GUARD_RULES_MAX + 1];
	struct guarded_tree **trees;
	size_t count, room;
	struct {
		const char *root;
		int mount;
	} overlays[OVERLAYS_MAX];
	size_t overlay_count;
};

/* A way into the sandbox for a tree. */
struct transport {
	const char *name, *program, *title;
	const char *journal_kind; /* For the entry that a process was replaced. */
	const struct handler *handlers;

	/*
	 * Calls guard_process_start, and changes the tree's mount. If that cannot be made yet, it
	 * waits; but for a late tree it returns at once, and has arrival_ready called.
	 */
	int (*open)(struct guarded_tree *t, struct mount *mount, struct err *e);
	/* Sends its setup, to each process that is started. */
	int (*set_up)(struct guarded_tree *t, struct guard_tree tree, struct err *e);
	/* The sandbox stands, empty. May be NULL. */
	int (*start)(struct guarded_tree *t, struct err *e);
	/* Its process is about to be told of a moment. May be NULL. */
	void (*settling)(struct guarded_tree *t, enum sandbox_moment moment);
	/* No other process will come. May be NULL. */
	void (*retired)(struct guarded_tree *t);
	/* The sandbox is gone, or never came. Follows every open, even one that failed. */
	void (*close)(struct guarded_tree *t);
	bool ends_late; /* Its MOMENT_ENDING is a part of `close`. */
};
extern const struct transport served_transport, synced_transport;

struct guard_process {
	const struct transport *transport;
	void *state; /* The transport's. */

	struct helper *helper;
	struct helper_spec spec;
	struct handler handlers[GUARD_HANDLERS_MAX + 1];
	bool replaced, retired;
	bool frozen;        /* From the answer to MOMENT_FROZEN until MOMENT_THAWING. */
	uint64_t waiting;   /* Requests that wait for the user. */
	struct err failure; /* Why it was given up, if the text is not empty. */
	STAILQ_HEAD(, settling) settlings;
};

/* guard_process.c: a tree's helper. */
int guard_process_open(struct guarded_tree *t, const struct transport *transport,
		       struct mount *mount, struct err *e);
int guard_process_start(struct guarded_tree *t, struct err *e);
void guard_process_retire(struct guarded_tree *t); /* It is not replaced any more. */
void guard_process_stop(struct guarded_tree *t);
void guard_process_settle(struct guarded_tree *t, enum sandbox_moment moment, sandbox_done *done,
			  void *arg);

/* Before the event loop runs, and after: handles messages until *flag is set or it is gone. */
void guard_process_wait(struct guarded_tree *t, const bool *flag);

/* trees.c: finds the trees, and makes the mounts inside them hidden and read-only paths. */
void trees_plan(struct session *s);
void trees_add_shown(struct session *s, struct launch *more); /* Likewise, for late ones. */
struct mount *trees_mount(const struct launch *plan, const struct guarded_tree *t);

/* arrival.c: a late tree can be mounted, unless there is a `why`; or its guard is given up. */
void arrival_ready(struct guarded_tree *t, const struct err *why);
void arrival_fail(struct guarded_tree *t, const struct err *why);
