/* The operations `grant` and `revoke`, for a supervisor or for a project with no session. */
#pragma once

#include "session/grants/grants.h"

/* Reads `scope` and `for` into a grant. */
int edits_terms(const json_t *args, struct grant *model, struct err *e);

/* `rules` is what args' rule expands to. Each returns {id, grants}: what it added or removed. */
json_t *edits_grant(struct grants *g, const json_t *args, const struct strv *rules, struct err *e);

/* `which` is a grant's id, or the rule of one or more. */
json_t *edits_revoke(struct grants *g, const char *which, struct err *e);
