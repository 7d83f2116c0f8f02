/*
 * Carries out a plan. Each file appears whole or not at all, and nothing is replaced or removed
 * unless it is still what the plan saw. The caller has stored all that the plan saw.
 */
#pragma once

#include "session/worker/restore/step_dir.h"

/*
 * A step that fails by itself is counted and put in the plan's notes, and the rest go on. A full or
 * failing disk stops them all, and is an error.
 */
int apply_plan(struct plan *p, size_t *failed, struct err *e);

/* Flushes the plan's paths, as they are now. apply_plan ends with this. */
int apply_flush(const struct plan *p, struct err *e);

/* Makes the plan's blocked paths storable where it can. True if there is anything new to scan. */
bool apply_unblock(const struct plan *p);

/* Gives its owner access to name, which may be "". Returns -1 and errno. */
int apply_grant_access(int dir, const char *name);

/* The parts of a step, for reversible.c. `name` is in the directory that `s` has entered. */
int apply_check_unchanged(const struct step_dir *s, const char *name, const struct step *step,
			  struct err *e);
int apply_make_directory(const struct step_dir *s, const struct step *step, const char *name,
			 struct err *e);

/* Makes the file `temporary`, to replace `name`. For a new file, that is the temporary. */
int apply_make_temporary(const struct step_dir *s, const struct step *step, const char *name,
			 const char *temporary, struct err *e);

/* Renames without replacing. Returns -1 and errno. */
int apply_rename(int from_dir, const char *from, int dir, const char *to);
