/*
 * A file's next contents in git's index: what is there now, with a change that was shown, and
 * nothing else. So it does not matter what that change was counted from.
 */
#pragma once

#include "session/worker/git/repo.h"

enum { INDEX_FILE_MAX = 128 << 20 };

/* One version of the file. */
struct index_version {
	struct buf bytes;
	unsigned mode; /* As git has it. 0 if there is no file. */
};

struct index_edit {
	struct index_version from, to; /* The change. */
	struct index_version index, head;
	bool whole;    /* `to` is the whole file as it was shown. */
	bool filtered; /* Git has it in another form, so it can only be replaced. */
};
void index_edit_free(struct index_edit *x);
#define AUTO_INDEX_EDIT __attribute__((cleanup(index_edit_free)))

/* Leaves the result in `to`. */
int index_edit_run(struct index_edit *x, struct err *e);
