/* Where a session's directory keeps the copies of synced trees. */
#pragma once

#include <stdbool.h>

/* It has a directory for each tree, whose name ends so if that is read-only. */
#define COPIES_FOLDER "copies"
#define COPIES_READ_ONLY ".ro"

/*
 * In the directory of an ended session: where work may be that never reached the host, or NULL. To
 * be freed. *resumable says whether resuming the session would deliver it.
 */
char *copies_unsaved(const char *session, bool *resumable);
