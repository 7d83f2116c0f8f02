/*
 * The supervisor's state, and the modules that it is made of. A module is one const table: its
 * config keys, control operations, topics and place in the session's life. The supervisor has one
 * thread, and a module must not hold up its loop: slow work goes to a child process.
 */
#pragma once

#include "backends/sandbox/sandbox.h"
#include "session/config/settings.h"

struct call;

struct session {
	struct event_base *loop;
	struct settings *settings;
	char *name;
	char *path; /* Its directory in the state folder, which outlives it. */
	int dir;    /* The same, open. */
	char *workspace;
	char *project; /* A file name that stands for the repository with its worktrees. */
	struct strv command;
	bool headless; /* Nobody is expected to answer: decides defaults. */
	bool terminal; /* The agent has a pty and a screen, rather than pipes. */
	bool resumed;  /* It has run before: its directory holds what the modules left there. */
	unsigned short rows, cols;
	int vault_key; /* If above 0, yields the key of a vault that the caller has unlocked. */

	const struct backend_ops *row;
	struct launch plan;  /* plan.scratch is set before any module runs. */
	struct sandbox *box; /* NULL before the start step, and once the session has ended. */
	struct task *agent;  /* NULL unless the command is running. */

	/* Each belongs to the module of its name. */
	struct setup *setup;
	struct isolation *isolation;
	struct workspace *files;
	struct guarded *guarded;
	struct masking *masking;
	struct holding *holding;
	struct egress *egress;
	struct screens *screens;
	struct tasks *tasks;
	struct control *control;
	struct journal *journal;
	struct ports *ports;
	struct host_commands *host_commands;
	struct unattended *unattended;
	struct life *life;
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
};

/* Any member but name may be NULL. Each step runs for every module in turn; a failure ends it all.
 */
struct module {
	const char *name;
	const struct setting_spec *settings;
	const struct op *ops;       /* Ends with a NULL name. */
	const struct topic *topics; /* Likewise. */

	/* Adds to s->plan, and sets going whatever can run beside the sandbox's start. */
	int (*prepare)(struct session *s, struct err *e);
	/* The sandbox stands, empty. Returns when it is safe for the agent to run. */
	int (*start)(struct session *s, struct err *e);
	/* The sandbox is gone. Adds to the summary, and may block to do so. */
	void (*finish)(struct session *s, json_t *summary);
	/* Instead of those three, when an ended session is opened to serve one client. */
	int (*reopen)(struct session *s, struct err *e);
	/* Frees the module, in reverse order. Runs whether or not the other steps did. */
	void (*close)(struct session *s);
};

extern const struct module setup_module, isolation_module, machine_module, workspace_module,
	egress_module, home_module, screen_module, tasks_module, unattended_module, host_module,
	life_module;

/* The modules in the order that they run. NULL past the end. */
const struct module *session_module_at(size_t index);

/* The TUI's keys. They are declared at this level because one config file holds every key. */
extern const struct setting_spec ui_settings[];

/* Empty settings that know every module's keys, and those. */
struct settings *session_settings(void);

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
