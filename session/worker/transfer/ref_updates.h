/* Changes to HEAD and to a branch, with their reflogs, as files of either ref format. */
#pragma once

#include "session/worker/transfer/locked.h"

struct identity {
	const char *name, *email;
};

struct ref_update {
	const char *name;  /* "HEAD", or a branch's full name. NULL for no update. */
	const char *value; /* An id, "ref: " and a name, or "" to delete it. */
	git_oid from, to;  /* For its log. */
};

struct ref_updates {
	struct ref_update branch, head;
	struct identity who;
	const char *why;
};

int ref_updates_plan(const struct ref_updates *u, struct locked *l, struct err *e);
