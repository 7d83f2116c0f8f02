/* Comparing two sessions. They share a store, so one names its tree and the other reads that. */
#pragma once

#include "session/worker/bases.h"

/* Stores the files as they are, without a checkpoint, and replies with the tree's id. */
job_fn job_tree;

/* The range from this session's files to the job's `against`. */
int against_choose(struct worker *w, const struct job *job, struct range *r, struct err *e);
