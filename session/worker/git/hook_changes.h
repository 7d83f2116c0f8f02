/*
 * What has changed during the session of the files that git's hooks and filters run: the hooks, the
 * settings of hook managers and task runners, and whichever files those name, in turn.
 */
#pragma once

#include "session/worker/git/shown.h"

struct hook_request {
	const struct tree_view *view;
	const struct entry *first; /* The tree that the session began with, */
	int64_t began;             /* and when that was. */
	const char *root;
	const json_t *hooks, *commands; /* As hostgit_status gives them. Either may be NULL. */
};

/* Fails if they cannot all be shown whole. */
int hook_changes_find(const struct hook_request *request, struct shown *out, struct err *e);
