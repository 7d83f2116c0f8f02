/* A rollback, planned as data: the steps that turn the workspace into a checkpoint. */
#pragma once

#include "base/dict.h"
#include "base/js.h"
#include "session/guard/record/log_writer.h"
#include "session/worker/index/scope.h"
#include "session/worker/index/tree_view.h"

enum step_kind {
	STEP_WRITE,
	STEP_REMOVE,
	STEP_MAKE_DIR,
	STEP_REMOVE_DIR,
	STEP_SET_MODE,
	STEP_SET_ATTRIBUTES,
	STEP_PARK,
	STEP_UNPARK
};

struct step {
	enum step_kind kind;
	char *path;
	const struct entry *have; /* The live entry that it replaces or removes, or NULL. */
	struct entry want;
	struct buf *bytes; /* What to write, if it is not want's object. */

	/* For a step that comes from the change log, which has no `have`. */
	const struct past_node *past;
	struct status found; /* What it replaces or removes. */
	char *parked;        /* Where it moves to or from, at the top. */
	const char *action;  /* For the report; NULL if it goes without saying. */
	char *group;         /* The left-out path that the report lists in its place, or NULL. */
};

struct plan {
	/* What the caller asks for. */
	const struct tree_view *view;
	const char *workspace;
	struct entry target;
	struct strv paths; /* If there are any, only these and what is below them. */
	bool keep_git;
	struct dict kept;         /* Paths to leave alone. */
	struct dict outside;      /* Paths that the report marks as changed by the user. */
	const struct entry *from; /* To finish a rollback: touch only what is still so. */
	const char *temporary;    /* The name that files have while they are being written. */
	struct log_writer *log;   /* Where the steps are logged, or NULL. */

	/* What plan_make finds. It holds until the file index is next scanned. */
	struct step *steps;
	size_t count, room;
	struct nodes blocked; /* Not stored, and in the way of something that is. */
	struct strv foreign;  /* The git directories and branches of other worktrees. */
	struct strv pins;     /* "ID PATH" of each such branch that is only in packed-refs. */
	struct strv notes;

	const struct past *past;    /* What the steps come from, if that is the change log. */
	struct dict overwritten;    /* By inode: see hard_links.h. */
	const struct pair *objects; /* While inside a directory of git objects. */
};

/* May be called again, after a scan. */
int plan_make(struct plan *p, struct err *e);
void plan_add(struct plan *p, enum step_kind kind, const char *path, const struct entry *have,
	      const struct entry *want);

/* A STEP_WRITE of these bytes, which it takes. */
void plan_add_bytes(struct plan *p, const char *path, const struct entry *have,
		    const struct entry *want, struct buf *bytes);

/* Whether there is a step for that very path. */
bool plan_touches(const struct plan *p, const char *path);
bool plan_changes_nothing(const struct plan *p);
void plan_free(struct plan *p);
#define AUTO_PLAN __attribute__((cleanup(plan_free)))
