/* Where a session's directory keeps the copies of synced trees. */
#pragma once

#include <stdbool.h>

/* It has a directory for each tree, whose name ends so if that is read-only. */
#define COPIES_FOLDER "copies"
#define COPIES_READ_ONLY ".ro"

/* In the directory of one tree's copy. */
#define COPIES_FILES "files"
#define COPIES_JOURNAL "journal"
#define COPIES_REFUSED "refused"  /* What the rules did not let through. */
#define COPIES_UNSAVED "unsaved-" /* With a number: what never reached the host. */

/*
 * In the directory of an ended session: where work may be that never reached the host, or NULL. To
 * be freed. *resumable says whether resuming the session would deliver it.
 */
char *copies_unsaved(const char *session, bool *resumable);
