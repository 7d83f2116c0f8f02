/* The files of a preview, each with its hunks, within a limit for them all. */
#pragma once

#include "session/worker/review/delta.h"

enum { SHOWN_FILES_MAX = 2000 };

struct shown {
	json_t *files; /* An array. */
	size_t bytes;
	bool cut; /* Some lines are not there. */
};

/* Adds {path, status, old_mode, mode, hunks, note}. `d` has its two buffers. Modes are git's. */
int shown_add(struct shown *s, const char *path, unsigned old_mode, unsigned mode, struct delta *d,
	      struct err *e);

/* The same with only a note. */
void shown_add_note(struct shown *s, const char *path, unsigned old_mode, unsigned mode,
		    const char *note);
