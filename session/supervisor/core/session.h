/*
 * The supervisor's state, and the modules that it is made of. A module is one const table: its
 * control operations, its topics, and what it does at each step of a session. Modules call core/,
 * and core/ calls them only through that table. The supervisor has one thread, and a module must
 * not hold up its loop: slow work goes to a helper.
 */
#pragma once

#include "backends/sandbox/sandbox.h"
#include "session/config/schema.h"

enum { SESSION_FAILED = 125, PROGRESS_GAP_MS = 100 };

struct call;

/* A value for the broker, which takes it as it would the caller's variable of that name. */
struct given_secret {
	struct given_secret *next;
	char *name;
	struct secret *value;
};

struct session {
	struct event_base *loop;
	const struct module *const *modules; /* In the order that they run. Ends with NULL. */
	struct settings *settings;
	char *name;
	char *path; /* Its directory in the state folder, which outlives it. */
	int dir;    /* The same, open. */
	char *workspace;
	char *project; /* A file name that stands for the repository with its worktrees. */
	struct strv command;
	bool headless;   /* Nobody is expected to answer: decides defaults. */
	bool terminal;   /* The agent has a pty and a screen, rather than pipes. */
	bool resumed;    /* It has run before: its directory holds what the modules left there. */
	char *fork_of;   /* The session from which this one is being forked, or NULL. */
	int64_t fork_at; /* From which of its checkpoints; -1 for its files as they are. */
	bool waking;     /* It was hibernated. */
	bool restarts;   /* It is resumed with the command that it had, and without its memory. */
	json_t *earlier; /* The record of its last run, or NULL. */
	json_t *remembered; /* If it goes on from saved memory: see the step `remember`. */
	bool hibernated;    /* It is ending, to be woken. */
	unsigned uses;      /* Counts the clients' calls that need it running. */
	unsigned short rows, cols;
	int vault_key; /* If above 0, yields the key of a vault that the caller has unlocked. */
	struct given_secret *given_secrets;

	const struct backend_ops *row;
	struct launch plan;  /* plan.scratch is set before any module runs. */
	struct sandbox *box; /* NULL before the start step, and once the session has ended. */
	struct task *agent;  /* NULL unless the command is running. */
	/* A module sets its own while it prepares. `arg` is the session. */
	struct sandbox_hooks hooks;
	struct spares *spares; /* For helper_start_from, while the modules prepare. */

	json_t *record; /* As in session/records/registry.h. */
	int hold;       /* See session_hold. */
	json_t *notices;
	int64_t progress_due;
	struct event *grace; /* Runs out if the agent does not end when asked. */
	bool lingering;      /* The agent has ended with `status`, and the session is about to. */
	bool ending;
	int status;
	char *error; /* Why bellglass itself failed, or NULL. */

	/* Each belongs to the module of its name. */
	struct setup *setup;
	struct isolation *isolation;
	struct nesting *nesting;
	struct checkpoints *checkpoints;
	struct git_state *git;
	char *git_excludes; /* The user's own ignore file, if no agent can write to it. */
	struct guarded *guarded;
	struct masking *masking;
	struct holding *holding;
	struct approvals *approvals;
	struct broker *broker;
	struct sshagent *sshagent;
	struct egress *egress;
	struct screens *screens;
	struct review *review;
	struct tasks *tasks;
	struct control *control;
	struct journal *journal;
	struct ports *ports;
	struct refusals *refusals;
	struct host_commands *host_commands;
	struct unattended *unattended;
	struct hibernation *hibernation;
	struct standing *standing; /* The module `status`. */
	struct checks *checks;
};

/* A control operation. `run` answers its call exactly once, at once or later: see control.h. */
struct op {
	const char *name;
	void (*run)(struct session *s, struct call *call, json_t *args);
	bool when_ended; /* Also served for a session that has ended. */
};

/* State that clients can get or watch. After a change, call control_changed. */
struct topic {
	const char *name;
	json_t *(*describe)(struct session *s);
	bool when_ended;
	/* If it has to ask the sandbox first: answers the operation `get` with {data}, later. */
	void (*get)(struct session *s, struct call *call);
};

/* Any member may be NULL. Each step runs for every module in turn; a failure ends it all. */
struct module {
	const struct op *ops;       /* Ends with a NULL name. */
	const struct topic *topics; /* Likewise. */

	/* Adds to s->plan, and sets going whatever can run beside the sandbox's start. */
	int (*prepare)(struct session *s, struct err *e);
	/* The sandbox stands, empty. Returns when it is safe for the agent to run. */
	int (*start)(struct session *s, struct err *e);
	/* Starts the agent, and answers the client that waits. On failure, may set s->status. */
	int (*launch)(struct session *s, struct call *starter, struct err *e);
	/* The sandbox is lost or about to go, and its tasks with it. May come twice. */
	void (*tasks_gone)(struct session *s);
	/* The sandbox is gone, or never came. No module has finished yet. */
	void (*sandbox_gone)(struct session *s);
	/* The sandbox is gone. Adds to the summary, and may block to do so. */
	void (*finish)(struct session *s, json_t *summary);
	/* Instead of all those, when an ended session is opened to serve one client. */
	int (*reopen)(struct session *s, struct err *e);
	/* Frees the module, in reverse order. Runs whether or not the other steps did. */
	void (*close)(struct session *s);
	/* After that, if a new session never ran its command: removes what it has stored. */
	void (*discard)(struct session *s);

	/*
	 * The sandbox's memory has been saved. Adds to `state` what a later run needs to go on with
	 * that memory, which finds it in s->remembered. It is sealed. This may wait, on a
	 * coroutine.
	 */
	void (*remember)(struct session *s, json_t *state);

	/* Hears each entry of the journal. */
	void (*journalled)(struct session *s, const json_t *entry);
	/* The topic `status` may be about to change, so that work can begin before it says idle. */
	void (*status_changing)(struct session *s);
	/* It has changed. */
	void (*status_changed)(struct session *s);
};

#define FOREACH_MODULE(each, s)                                                                    \
	for (const struct module *const *at_ = (s)->modules, *(each); ((each) = *at_); at_++)

/* Journals a sentence, which clients show: on stderr when headless, else in the message line. */
PRINTF(2, 3) void session_notice(struct session *s, const char *fmt, ...);

/*
 * Shows how far a slow step of the start has come, to the client that waits for it. A total of 0
 * means that it is not known. Cheap enough to call for every item, also while the loop is held up.
 */
void session_progress(struct session *s, const char *what, int64_t done, int64_t total);

/*
 * Ends the session from the loop, with status 125 and this reason. For when it is no longer safe.
 */
void session_abort(struct session *s, const char *why);

/* Asks the agent to end, and ends the session once it has, or after a grace period. */
void session_stop(struct session *s);

/* The agent has ended with this status, and so does the session. */
void session_end(struct session *s, int status);

/*
 * A supervisor that reviews an ended session calls this before it changes anything. It refuses if
 * the session has been resumed, and keeps that from happening afterwards. Others it lets pass.
 */
int session_hold(struct session *s, struct err *e);

/*
 * Call it before the workspace is opened by its path to be changed. It refuses if another folder is
 * there now, or session_hold does. An empty one becomes the workspace of an ended session.
 */
int session_confirm_workspace(struct session *s, struct err *e);

/* The operation `stop`, and the topics `session` and `notices`. */
extern const struct module session_module;
