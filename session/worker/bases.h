/* What a job compares: the base that it names, or else the one that the changes topic has. */
#pragma once

#include "session/worker/worker.h"

struct range {
	enum since since;
	const json_t *from, *to; /* `to` is NULL for the workspace as it is. */
	/* Only a checkpoint is `from` as it stands. For git's bases, `from` means nothing. */
	struct entry before, stored;
	const struct entry *after;
	bool against;   /* `after` is another session's tree. */
	char label[64]; /* Of one of git's bases. */
};

/* Without a job, it is what the changes topic compares. */
int bases_choose(struct worker *w, const struct job *job, struct range *r, struct err *e);

static inline bool bases_is_git(const struct range *r)
{
	return r->since == SINCE_HEAD || r->since == SINCE_MERGE_BASE;
}

/* Adds the members that tell of the base to a list of changes. */
void bases_describe(struct worker *w, const struct range *r, json_t *changes);

/* The checkpoint that has the job's file as its comparison shows it before. */
const json_t *bases_checkpoint_of_file(struct worker *w, const struct job *job, struct err *e);

/* The start of the session, or of what is still staged. */
const json_t *bases_start(const struct worker *w);
