/*
 * The supervisor's side of the guarded workspace. Each tree of the user's files that the agent may
 * see has a helper with a guard in it (session/guard/guard.h). Other modules add the rules.
 */
#pragma once

#include "base/ipc/channel.h"
#include "session/guard/messages.h"
#include "session/supervisor/core/session.h"

struct guarded_tree {
	struct session *session;
	char *root;   /* On the host. */
	char *target; /* Inside. */
	int overlay;  /* Unless it is -1, `root` is only the upper layer of this mount. */
	bool writable;
	bool workspace; /* Not a repository around it, nor a directory given besides. */
	struct strv hidden, read_only; /* Paths below it. */
	struct guard_process *process; /* NULL before it is started, and once it is stopped. */
	bool late;               /* It was shown to the running sandbox, which can do without it. */
	bool withdrawn;          /* That has failed. */
	struct arrival *arrival; /* Until it is ready to be mounted. */
};

/* The supervisor's side of a rule. */
struct guard_rule {
	/* Sends the rule's setup, to each process that is started. */
	int (*set_up)(struct guarded_tree *t, struct err *e);
	const struct handler *handlers; /* Their `arg` is the tree. Nothing is to be trusted. */
};

/* Whether this session has, or will have, a guard. Known from the first step on. */
bool guarded_wanted(const struct session *s);

/* From a module that is prepared before this one. */
void guarded_add_rule(struct session *s, const struct guard_rule *rule);

/* Likewise: the directory at `root` is the upper layer of a mount. Borrows both. */
void guarded_add_overlay(struct session *s, const char *root, int mount);

/* As sandbox_show, with a guard in front of each directory. It changes `more` to that end. */
void guarded_show(struct session *s, struct launch *more, sandbox_done *done, void *arg);

/* The path by which the supervisor can open a tree. To be freed. */
char *guarded_top(const struct guarded_tree *t);

/* The trees, with the workspace first. NULL past the end, and before this module has planned. */
struct guarded_tree *guarded_at(const struct session *s, size_t index);

/* The innermost tree that holds a path inside, or NULL. */
struct guarded_tree *guarded_over(const struct session *s, const char *target);

/* A path below a tree as the user is told it: from the workspace, or else in full. To be freed. */
char *guarded_path(const struct guarded_tree *t, const char *below);

/* As for a channel. A call fails if the process is replaced, and at once if it is stopped. */
size_t guarded_backlog(struct guarded_tree *t);
void guarded_send(struct guarded_tree *t, struct message m);
void guarded_call(struct guarded_tree *t, struct message m, layout_fn *reply, channel_done *done,
		  void *arg);

/*
 * Whether a write inside waits for the user. The program that made it cannot be frozen, so
 * guarded_refuse_waiting has those writes failed.
 */
bool guarded_waiting(const struct session *s);
void guarded_refuse_waiting(struct session *s);
