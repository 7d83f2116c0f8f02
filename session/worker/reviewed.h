/*
 * What the user has reviewed. A mark says that a file or a folder was reviewed as some checkpoint
 * has it, and the longest path wins. `start` is the checkpoint that stands for all the rest.
 */
#pragma once

#include "session/worker/worker.h"

/* Marks the job's paths, or with none everything, as they are now; or takes their marks off. */
int reviewed_mark(struct worker *w, const json_t *start, const struct job *job, struct err *e);

/* The start, with each marked path as it was reviewed. */
int reviewed_tree(struct worker *w, const json_t *start, struct entry *out, struct err *e);

/* The checkpoint at which a path was reviewed, or NULL. */
const json_t *reviewed_checkpoint(struct worker *w, const json_t *start, const char *path);

/* Adds what the marks say to a list of changes that ends at the present. */
void reviewed_describe(struct worker *w, const json_t *start, bool is_base, json_t *changes);
