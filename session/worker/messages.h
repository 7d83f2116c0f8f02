/*
 * The messages of bellglass-worker, which reads and restores a workspace and keeps its store. Its
 * first message is a worker_setup, after which it takes one job at a time; or else an upkeep.
 */
#pragma once

#include "base/ipc/message.h"
#include "session/policy/mask_config.h"
#include "session/worker/git/messages.h"

/* About a staged tree. Texts may be empty, and descriptors absent. */
struct stage_setup {
	char *lower;             /* If `root` is or may become an overlay: its lower layer's. */
	struct descriptor mount; /* That overlay, which takes the place of `root`. */
	struct descriptor other_mount; /* One for `source`, or else for `repository`. */
	const char *parent;            /* The key of the checkpoints of the session being forked. */

	/* For a worker that only fills `root` from `source`, and may not write to `real`. */
	char *source, *source_lower;
	bool source_is_real; /* It is the user's own, so it has a stat cache. */
	bool even_small;     /* Share it even if a copy would cost little. */
};
LAYOUT(stage_setup, FIELD(lower), FIELD(mount), FIELD(other_mount), FIELD(parent), FIELD(source),
       FIELD(source_lower), FIELD(source_is_real), FIELD(even_small))

/* As in struct project. All are empty unless it lies outside the workspace. */
struct real_repository {
	char *top, *git_dir, *common_dir;
};
LAYOUT(real_repository, FIELD(top), FIELD(git_dir), FIELD(common_dir))

/* It may write to `root`, `real`, their repositories if staged or logged, `store` and the session's
 * change log, and nowhere else. */
struct worker_setup {
	char *name;       /* The session's. */
	char *session;    /* Its directory. */
	char *root;       /* The tree that is checkpointed. */
	char *real;       /* Unless empty, `root` is a staged copy of this one. */
	char *repository; /* Unless empty, the staged copy of a repository outside `real`. */
	struct stage_setup stage;
	char *store;                  /* Its directory. */
	const char *history;          /* The key of the session's checkpoints there. */
	bool logged;                  /* There is a change log, so each checkpoint gets an epoch. */
	bool watch;                   /* The session is running. */
	struct strv skip, cover, own; /* As in struct coverage. */
	uint64_t max_file, max_store;
	int64_t keep_ms, quiet_ms, timeout_ms;

	struct real_repository outer;
	struct git_place git;
	struct mask_config masks;
	char *marks;
	struct descriptor local_key, marks_key; /* From secret_pipe. */
};
LAYOUT(worker_setup, FIELD(name), FIELD(session), FIELD(root), FIELD(real), FIELD(repository),
       FIELD_STRUCT(stage, stage_setup), FIELD(store), FIELD(history), FIELD(logged), FIELD(watch),
       FIELD(skip), FIELD(cover), FIELD(own), FIELD(max_file), FIELD(max_store), FIELD(keep_ms),
       FIELD(quiet_ms), FIELD(timeout_ms), FIELD_STRUCT(outer, real_repository),
       FIELD_STRUCT(git, git_place), FIELD_STRUCT(masks, mask_config), FIELD(marks),
       FIELD(local_key), FIELD(marks_key))

enum job_kind {
	JOB_STAGE, /* Makes the staged tree, or takes a fork's to checkpoint `id`. */
	JOB_OPEN, /* Finishes a rollback that was cut short. With a `reason`, takes a checkpoint. */
	JOB_FINISH, /* Takes the last checkpoint, and gives the summary. */

	/* After these two, the worker holds the store's lock until it has done the next job. */
	JOB_LOCK,
	JOB_GATHER, /* Also stores what is new, so that a checkpoint has little left to do. */
	JOB_UNLOCK,

	/* The rest are the control protocol's operations. */
	JOB_CHECKPOINT,
	JOB_CHECKPOINTS,
	JOB_CHANGES,
	JOB_HUNKS,
	JOB_DIFF,
	JOB_BASE,
	JOB_REVIEWED,
	JOB_QUOTE,
	JOB_LOCATE,
	JOB_TIMELINE,
	JOB_GIT, /* A step of changing git's index, or of a commit. */
	JOB_UNAPPLIED,
	JOB_TREE,
	JOB_ROLLBACK, /* From here on they change files. */
	JOB_UNDO,
	JOB_REVERT,
	JOB_APPLY,
	JOB_DISCARD,
};

/* Nothing in the sandbox ran between these times, which are in nanoseconds. */
struct idle_span {
	int64_t from, until;
};
LAYOUT(idle_span, FIELD(from), FIELD(until))

struct open_file {
	char *path, *program;
	int pid;
	bool inside; /* The number is that of the sandbox's own kernel. */
};
LAYOUT(open_file, FIELD(path), FIELD(program), FIELD(pid), FIELD(inside))

/* What changes are counted from. */
enum since {
	SINCE_UNSAID,
	SINCE_UNREVIEWED,
	SINCE_PROMPT,
	SINCE_START,
	SINCE_HEAD,
	SINCE_MERGE_BASE,
	SINCE_CHECKPOINT,
	SINCE_KINDS
};

static inline const char *since_word(enum since since)
{
	static const char *const words[SINCE_KINDS] = { "",     "unreviewed", "prompt",    "start",
							"head", "merge-base", "checkpoint" };

	return words[since];
}

/* A number that is not given is -1, and a text empty. */
struct job {
	enum job_kind kind;

	/* A client's arguments. */
	char *branch, *against;
	bool hooks;
	int64_t id, from, to, hunk;
	char *path, *old_path, *version, *label, *preview;
	struct strv paths;
	bool dry_run, keep_git, keep_outside, markers, everything, only_agent, only_user;
	struct strv except;
	bool raw, counts, no_ignored;
	enum since since;
	int64_t line, last_line, old_line;
	bool unmark;

	/* What the supervisor adds. */
	struct strv anchors;      /* One for each of `paths`. */
	struct strv git_settings; /* The user's, each a key, a newline and a value. */
	char *git_excludes;       /* The text of their ignore file. */
	const char *reason;       /* Why a checkpoint is taken: its record's `kind`. */
	int64_t epoch;            /* The moment in the change log that it is of, if that is past. */
	bool starting;            /* The session is, so the store's lock is worth any wait. */
	struct strv mapped;       /* Files that can change without an event or a new time. */
	struct idle_span *idle;
	size_t idle_count;
	struct open_file *open;
	size_t open_count;
	const char *git;    /* JSON: see index_jobs.c. */
	char *open_unknown; /* Why that list may lack the sandbox's. */
};
LAYOUT(job, FIELD(kind), FIELD(branch), FIELD(against), FIELD(hooks), FIELD(id), FIELD(from),
       FIELD(to), FIELD(hunk), FIELD(path), FIELD(old_path), FIELD(version), FIELD(label),
       FIELD(preview), FIELD(paths), FIELD(dry_run), FIELD(keep_git), FIELD(keep_outside),
       FIELD(markers), FIELD(everything), FIELD(only_agent), FIELD(only_user), FIELD(except),
       FIELD(raw), FIELD(counts), FIELD(no_ignored), FIELD(since), FIELD(line), FIELD(last_line),
       FIELD(old_line), FIELD(unmark), FIELD(anchors), FIELD(git_settings), FIELD(git_excludes),
       FIELD(reason), FIELD(epoch), FIELD(starting), FIELD(mapped),
       FIELD_LIST(idle, idle_span, SIZE_MAX), FIELD_LIST(open, open_file, SIZE_MAX), FIELD(git),
       FIELD(open_unknown))

static inline struct job job_of(enum job_kind kind)
{
	return (struct job){ kind, .id = -1, .from = -1, .to = -1, .hunk = -1, .epoch = -1 };
}

struct job_result {
	const char *json; /* The operation's reply. */
	struct descriptor patch;
};
LAYOUT(job_result, FIELD(json), FIELD(patch))

enum worker_event_kind {
	WORKER_NOTICE,      /* `text` is a sentence. */
	WORKER_CHANGES,     /* It is the JSON of that topic. */
	WORKER_CHECKPOINTS, /* Likewise. */
	WORKER_CHECKPOINT,  /* It is the JSON of the journal's entry for a new one. */
	WORKER_FLUSHED,     /* The checkpoints go to the disk, and the records must follow. */
	WORKER_GIT,         /* It is the JSON of that topic. */
	WORKER_GIT_START,   /* It is JSON: the branches, before any sandbox has run. */
	WORKER_PROGRESS,    /* Of a scan. `total` is 0 while files are being counted. */
	WORKER_SLOW,        /* The scan is not worth waiting for. */
	WORKER_SHARED,      /* Another session is using the store. */
	WORKER_EDITED,
	WORKER_QUIET, /* Files have rested since. */
};

struct worker_event {
	enum worker_event_kind kind;
	const char *text;
	int64_t done, total;
};
LAYOUT(worker_event, FIELD(kind), FIELD(text), FIELD(done), FIELD(total))

struct upkeep_log {
	char *path, *history;
	bool running;
};
LAYOUT(upkeep_log, FIELD(path), FIELD(history), FIELD(running))

/* Work on one store that needs no session. It may write to that and to the change logs. */
struct upkeep {
	const char *store;
	const char *forget; /* Unless empty: it only drops the checkpoints with this key. */
	int64_t keep_ms;
	uint64_t max_store;
	struct upkeep_log *logs;
	size_t log_count;
	struct descriptor local_key;
};
LAYOUT(upkeep, FIELD(store), FIELD(forget), FIELD(keep_ms), FIELD(max_store),
       FIELD_LIST(logs, upkeep_log, SIZE_MAX), FIELD(local_key))

struct upkeep_result {
	int64_t removed, freed, size; /* Checkpoints, and bytes. */
};
LAYOUT(upkeep_result, FIELD(removed), FIELD(freed), FIELD(size))
