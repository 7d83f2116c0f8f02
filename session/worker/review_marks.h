/*
 * The marks of reviewed.h, as they are stored: an object from each path to {id, at}, which are its
 * checkpoint and the number that the next checkpoint had when it was marked.
 */
#pragma once

#include "session/worker/worker.h"

enum { REVIEW_MARKS_NONE = -1 }; /* An id that exempts a path from its folder's mark. */

char *review_marks_file(const char *key); /* Of a history, in the store. To be freed. */
json_t *review_marks_load(struct worker *w, struct err *e);
int review_marks_save(struct worker *w, json_t *marks, struct err *e); /* Needs the store's lock. */

/* Replaces the marks at and below a path. */
void review_marks_set(json_t *marks, const char *path, int64_t id, int64_t at);

/* Takes off the marks that a rollback or an apply has overtaken. This is never saved. */
void review_marks_heed_history(const struct worker *w, const json_t *start, json_t *marks);

/* The mark that holds for a path, given as JSON has it; or NULL. */
const json_t *review_marks_over(const json_t *marks, const char *path);
char *review_marks_path(const char *key); /* A key's bytes, to be freed. */
