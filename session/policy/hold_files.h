/* Which of git's files are code, by their names and by what they say. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/strv.h"

/* The hooks that git runs. Ends with NULL. */
extern const char *const hold_files_hooks[];

/* Whether a file among the hooks is one that nothing runs, such as a sample. */
bool hold_files_is_note(const char *name, bool in_subdirectory);

/* Whether a hook only calls husky's `h` beside it. */
bool hold_files_is_stub(const struct buf *text);

/* Adds the lines of a rebase's todo list that run a command, or may. */
void hold_files_commands(const struct buf *todo, struct strv *out);

/*
 * Replaces out with a spelling that is the same for all the spellings that some filesystem takes
 * for this path. It has the same slashes. Different names can share one too.
 */
void hold_files_fold(const char *path, struct buf *out);

/* What follows `top` in path, if once both are folded path is top or lies below it. Or NULL. */
const char *hold_files_rest(const char *path, const char *top);
