/*
 * The supervisor's side of the guarded workspace. Each tree of the user's files that the agent may
 * see has a process with a guard in it (session/guard/guard.h), which a transport starts.
 */
#pragma once

#include "base/jsonl.h"
#include "session/supervisor/core/session.h"

struct guarded_tree {
	struct session *session;
	char *root;   /* On the host. */
	char *target; /* Inside. */
	bool writable;
	bool workspace; /* Not a repository around it, nor a directory given besides. */
	struct strv hidden, read_only; /* Paths below it. */

	const struct transport *transport;
	void *state;           /* The transport's. */
	struct jsonl *channel; /* To the process; NULL while there is none. */
	int64_t last_call;
	json_t *reply;
};

/* A way into the sandbox for a tree. */
struct transport {
	const char *name;
	/* Before the sandbox starts. `mount` is the plan's for the tree. */
	int (*open)(struct guarded_tree *t, struct mount *mount, struct err *e);
	/* The sandbox stands, empty. Returns when the tree can be used. */
	int (*start)(struct guarded_tree *t, struct err *e);
	int (*settle)(struct guarded_tree *t, enum sandbox_moment moment, struct err *e);
	/* The process has sent a message that is no rule's and no reply. */
	void (*message)(struct guarded_tree *t, json_t *body);
	/* Its channel has closed. */
	void (*lost)(struct guarded_tree *t);
	/* The sandbox is gone, or never came. Follows every open, even one that failed. */
	void (*close)(struct guarded_tree *t);
};
extern const struct transport served_transport, synced_transport;

/* The supervisor's side of a rule. */
struct guard_rule {
	const char *name;
	/*
	 * For each process that is started. Sets the member `name`, and may add host paths to the
	 * arrays "may_read" and "may_write", which the process's jail will allow.
	 */
	int (*configure)(struct guarded_tree *t, json_t *config, struct err *e);
	void (*message)(struct guarded_tree *t,
			json_t *body); /* Borrowed, and not to be trusted. */
};
extern const struct guard_rule masks_rule, holds_rule, record_rule;

/* Whether this session has, or will have, a guard. Known from the first step on. */
bool guarded_wanted(const struct session *s);

/* The trees, with the workspace first. NULL past the end, and before guard_module has planned. */
struct guarded_tree *guarded_at(const struct session *s, size_t index);

/* {root, target, writable, workspace, hidden, read_only, may_read, may_write}, and each rule's. */
json_t *guarded_config(struct guarded_tree *t, struct err *e);

/* Takes the socket to a process that the transport has started, in place of any earlier one. */
void guarded_attach(struct guarded_tree *t, int sock);

/* Sends a message, which it takes, to a rule; with a NULL rule, to the transport's process. */
void guarded_send(struct guarded_tree *t, const char *rule, json_t *body);

/*
 * The same with a number "call" added. Waits for the message that has it as "reply", and returns
 * that. Other messages are handled meanwhile. It fails after patience_ms of silence.
 */
json_t *guarded_call(struct guarded_tree *t, const char *rule, json_t *body, int patience_ms,
		     struct err *e);

/* For struct sandbox_hooks. */
int guarded_settle(void *session, enum sandbox_moment moment, struct err *e);

/*
 * Whether a write inside waits for the user. The program that made it cannot be frozen, so
 * guarded_refuse_waiting fails those writes.
 */
bool guarded_waiting(const struct session *s);
void guarded_refuse_waiting(struct session *s);
