/* What the guard gives each of its rules: masks.h, holds.h and recorder.h. */
#pragma once

#include "base/dict.h"
#include "base/ipc/channel.h"
#include "session/guard/rule/file_change.h"
#include "session/guard/rule/walk.h"

/* A rule's verdict is GUARD_GO, GUARD_WAIT, or the errno value with which it refuses. */
enum { GUARD_GO = 0, GUARD_WAIT = -1 };

/* The transport's. Both only take note, and it acts afterwards. */
struct guard_hooks {
	void (*retry)(void *arg); /* A change that got GUARD_WAIT may now get another verdict. */
	void (*stale)(void *arg, const char *path); /* It reads differently, though unchanged. */
	void *arg;
};

struct guard_context {
	struct channel *channel; /* To the supervisor. */
	struct guard_hooks hooks;
	int root;              /* The tree's real directory. */
	const char *root_path; /* Its path on the host. */
	const char *target;    /* Its path inside. */
	struct masks *masks;   /* For a rule that must know what is masked. */
	struct walk *walk;
};

/* Call it every second or so during long work, or the process is taken to have hung. */
void context_busy(const struct guard_context *c);

/*
 * Returns once every name that was in the tree at the start has been met. Until then the walk
 * goes on, widest first, while the agent rests. It is always over before a change is judged.
 */
void context_finish_walk(const struct guard_context *c);

/* Opens the file anew for reading, following no link. Fails with errno. */
int context_open(const struct guard_context *c, const struct file_ref *file);
