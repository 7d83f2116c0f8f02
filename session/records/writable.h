/*
 * The host directories that an agent could have written, from which no command takes a program:
 * where bellglass was started, the workspace, what each listed session could write, the
 * repositories around those, and the private homes and staged copies.
 */
#pragma once

#include "base/strv.h"

/* Counts one more directory, and has child_find pass over them all from now on. */
void writable_note(const char *dir);

/* Hands the list to a bellglass that is started with another home, and so sees no sessions. */
void writable_export(struct strv *env);
