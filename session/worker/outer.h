/*
 * A repository that lies outside the workspace. Checkpoints lack its files, so each notes where
 * HEAD was. A staged session has a copy of its own, whose HEAD and index go back with its files.
 * For a plain session, see outer_takeback.h.
 */
#pragma once

#include "session/worker/worker.h"

/* Notes the refs, once. The agent must not have started. */
int outer_note_start(struct worker *w, struct err *e);

void outer_note_head(struct worker *w, json_t *record);

/* The refs as of a record of `h`, or NULL. Only a base has more than HEAD and its branch. */
json_t *outer_refs_at(const struct history *h, const json_t *record);

/* What outer_reset would do, in words, or NULL if there is nothing to do. */
char *outer_describe_reset(struct worker *w, const json_t *refs);
int outer_reset(struct worker *w, const json_t *refs, struct err *e);
