/* What the guard gives each of its rules: masks.h, holds.h and recorder.h. */
#pragma once

#include "base/js.h"
#include "session/guard/rule/change.h"

/* A rule's verdict is GUARD_GO, GUARD_WAIT, or the errno value with which it refuses. */
enum { GUARD_GO = 0, GUARD_WAIT = -1 };

struct guard_context {
	struct guard *guard;
	const json_t *config; /* As guarded_config made it. A rule has a member of its name. */
	int root;             /* The tree's real directory. */
	char *root_path;      /* Its path on the host. */
	char *target;         /* Its path inside, which differs for a staged copy. */
	struct masks *masks;  /* For a rule that must know what is masked. */
};

/* Sends a message, which it takes, to the supervisor's side of that rule. */
void context_send(const struct guard_context *c, const char *rule, json_t *body);

/* A change that got GUARD_WAIT may now get another verdict. */
void context_retry(const struct guard_context *c);

/* A file will now read differently inside, though nobody changed it. */
void context_stale(const struct guard_context *c, const char *path);

/* Call it every second or so during long work, or the process is taken to have hung. */
void context_busy(const struct guard_context *c);

/*
 * Returns once every name that was in the tree at the start has been met. Until then the walk
 * goes on, widest first, while the agent rests. It is always over before a change is judged.
 */
void context_finish_walk(const struct guard_context *c);
bool context_walked(const struct guard_context *c);

/* Opens the file anew for reading, following no link. Fails with errno. */
int context_open(const struct guard_context *c, const struct file_ref *file);
