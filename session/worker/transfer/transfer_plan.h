/*
 * Plans what an apply, a new branch or an undo does to the user's repository. Of the agent's, only
 * objects are taken, and the name of one branch. Nothing is written here.
 */
#pragma once

#include "session/worker/store/sealing.h"
#include "session/worker/transfer/quarantine.h"
#include "session/worker/transfer/ref_updates.h"

struct transfer {
	/* What the caller gives. The refs are as dotgit_refs gives them, or NULL for no repository.
	 */
	const struct tree_view *view;
	const struct sealing_config *sealing;
	const char *session;
	char *common; /* The path of `user`. */
	const char
		*prefix; /* From the repository's top to the workspace: "", or ends in a slash. */
	struct dotgit user, agent;
	json_t *base_refs, *agent_refs;
	struct entry staged; /* The agent's working files. */
	struct identity who;
	const char *excludes; /* The text of the user's own ignore file. */

	/* What is planned. */
	json_t *user_refs;
	struct quarantine quarantine;
	struct locked edits;
	json_t *move;          /* For transfer_undo. NULL if no ref changes. */
	git_oid from, to;      /* The trees of the commits before and after. */
	size_t commits;        /* How many are added or taken back. */
	struct dict conflicts; /* By path from the top. If there are any, the plan is void. */
	struct strv notes;
	bool left; /* The agent has commits that this does not carry. */
};

void transfer_free(struct transfer *c);

/* Brings the commits of the agent's HEAD to the user's, and moves the index with it. */
int transfer_apply(struct transfer *c, struct err *e);

/*
 * Makes a branch of those commits, and of one for the files that differ from the tree `start` of
 * the store. `start_refs` are of that time.
 */
int transfer_branch(struct transfer *c, const char *name, const struct entry *start,
		    const json_t *start_refs, struct err *e);

/* Takes back a move of either kind. The user's later commits are made again without it. */
int transfer_undo(struct transfer *c, const json_t *move, struct err *e);

/* Puts HEAD, its branch and the index of `user` where `refs` has them, as `git reset` would. */
int transfer_reset(struct transfer *c, const json_t *refs, struct err *e);

/* The rest is for this folder. */

int transfer_open(struct transfer *c, struct err *e);  /* Reads the user's refs and objects. */
int transfer_admit(struct transfer *c, struct err *e); /* Checks the agent's HEAD's commits. */
void transfer_note_left(struct transfer *c,
			const git_oid *tip); /* The agent's refs that `tip` lacks. */
int transfer_check_name(const struct transfer *c, const char *ref, struct err *e);
bool transfer_is_checked_out_elsewhere(struct transfer *c, const char *ref);
const char *transfer_short(const char *ref);

/* The value of a ref that is at `id`: its digits, or "" for zero. */
struct oid_text transfer_value(const git_oid *id);

/* Plans the updates, with the objects that `tip` needs. `verb` goes into their logs. */
int transfer_update(struct transfer *c, struct ref_updates *u, const git_oid *tip, const char *verb,
		    struct err *e);
