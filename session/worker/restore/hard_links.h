/* Keeps the names of one file together through a rollback. */
#pragma once

#include "session/worker/restore/step_dir.h"

/* Whether the file at `name` has other names, which the step's change was made to as well. */
bool hard_links_share(const struct step_dir *s, const struct step *step, const char *name);

/*
 * Copies the plan's temporary file into that one. Returns 1, or 0 if it cannot be written, as a
 * running program cannot.
 */
int hard_links_overwrite(const struct step_dir *s, const struct step *step, const char *name,
			 struct err *e);

/* Whether that has been done to the step's file, under another name. */
bool hard_links_overwritten(const struct plan *p, const struct step *step);

/* After the steps: makes one file again of those that were. Failures go to the plan's notes. */
void hard_links_rejoin(struct plan *p);
