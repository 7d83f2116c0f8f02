/* All the work on one session's workspace, as jobs. It knows nothing of the sandbox. */
#pragma once

#include "session/guard/record/log_writer.h"
#include "session/worker/messages.h"
#include "session/worker/past/authors.h"
#include "session/worker/store/history.h"
#include "session/worker/store/sealing.h"

typedef void worker_emit_fn(void *arg, enum worker_event_kind kind, const char *text);

/* What reviewed.c remembers. */
struct reviewed {
	json_t *marks;        /* Those in force, or NULL. */
	int64_t as_of, start; /* The next checkpoint's number when they were, and the start's. */
	struct entry tree;    /* Zero until it is made. */
	int64_t files;        /* In which that differs from the start. */
};

struct worker {
	const struct worker_setup *setup;
	const struct sealing_config *sealing;
	worker_emit_fn *emit;
	void *arg;

	int session; /* Its directory. */
	int in_use;  /* A lock that keeps its checkpoints from expiring. */
	struct store *store;
	struct history history;
	struct file_index file_index; /* Opened by the first job that needs it. */
	struct tree_view view;
	struct worker_git *git; /* From worker_open on. */
	bool staged;
	char *intent; /* The file in the store that says what a rollback of root is doing. */

	int log_dir; /* The change log, or -1. */
	struct log_writer writer;
	int64_t pruned; /* How many checkpoints had expired when the log was last pruned. */

	int64_t gathering_since;  /* When the checkpoint in the making began to look, or 0. */
	bool flushed;             /* The checkpoints of starts are on the disk. */
	bool untidy;              /* There is housework for worker_tidy. */
	git_oid settled;          /* The tree after the last checkpoint or rollback. */
	const struct secret *key; /* The local key. */
	struct reviewed reviewed;
	enum since since;
	int64_t from, to; /* What the changes topic was told to compare, or -1. */
	json_t *counted, *shown;
	struct dict indexes; /* For git_rules.h. */
	int reply_fd;        /* A descriptor that goes with the last reply, or -1. */
};

/* Borrows setup and sealing. */
struct worker *worker_open(const struct worker_setup *setup, const struct sealing_config *sealing,
			   worker_emit_fn *emit, void *arg, struct err *e);
void worker_close(struct worker *w); /* Accepts NULL. */

/* Returns the operation's reply. No text in the job may be NULL. */
json_t *worker_run_job(struct worker *w, const struct job *job, struct err *e);

/* Saves the stat cache, merges packs and expires checkpoints. For when nobody is waiting. */
void worker_tidy(struct worker *w);

/* Scans, and emits `changes` if they differ. Returns 1 if lines remain to be counted. */
int worker_refresh(struct worker *w, struct err *e);

/* A start does not wait for the disk. This makes up for it, once there is something to lose. */
int worker_flush_start(struct worker *w, struct err *e);

/* Whether files have changed since the last checkpoint or rollback, as of the last scan. */
bool worker_has_news(struct worker *w);

/* The rest is for the worker's own files. */
typedef json_t *job_fn(struct worker *w, const struct job *job, struct err *e);
job_fn job_changes, job_hunks, job_diff, job_base, job_timeline, job_git, job_finish;
job_fn job_reviewed, job_quote, job_locate, job_revert_quoted;
job_fn job_rollback, job_undo, job_revert;
job_fn job_stage, job_discard, job_unapplied;

/* Sets up a worker on a store that is open, and frees all of it but that store. */
void worker_init(struct worker *w, const struct worker_setup *setup, struct store *store);
void worker_free(struct worker *w);

void worker_emit_json(struct worker *w, enum worker_event_kind kind, const json_t *data);
PRINTF(2, 3) void worker_notice(struct worker *w, const char *fmt, ...);
void worker_announce(struct worker *w); /* Emits the list of checkpoints. */
int worker_open_file_index(struct worker *w, struct err *e);
int worker_update(struct worker *w, struct err *e);

/* Takes the store's lock, and puts what is new into it. */
int worker_gather(struct worker *w, struct err *e);
/* Makes a checkpoint of what was just gathered, and completes its record. */
int worker_commit(struct worker *w, json_t *record, struct err *e);
int worker_commit_tree(struct worker *w, const struct entry *root, json_t *record, struct err *e);

/* Both steps. The checkpoint is of the record's epoch, or else of now, whatever the agent does. */
int worker_checkpoint(struct worker *w, json_t *record, struct err *e);

/* Makes checkpoint 0, if the agent was started without it. */
int worker_ensure_first(struct worker *w, struct err *e);

int worker_open_log(struct worker *w, const struct secret *key, struct err *e);
int worker_set_epoch(struct worker *w, json_t *record, struct err *e); /* Unless it has one. */

/* Whether the log has all that the session did since a checkpoint. */
bool worker_knows_authors(const struct worker *w, const json_t *since);
struct changelog worker_log_since(const struct worker *w, const json_t *checkpoint);
struct authors worker_authors(const struct worker *w, const json_t *from, const json_t *to);

/* The left-out paths that the session has changed since a checkpoint, as uncovered.h gives them. */
json_t *worker_left_out_since(const struct worker *w, const json_t *checkpoint, struct err *e);

/* The checkpoint before the last rollback that changed something and was not undone, or NULL. */
const json_t *worker_undoable(const struct worker *w);

/* What a staged copy's changes are counted from: how it began, with all that has been applied. */
const json_t *worker_staged_base(const struct worker *w);

/* Finishes a rollback that was cut short, if there is one, and says so. */
void worker_recover(struct worker *w);
