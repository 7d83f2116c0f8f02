/* The extended attributes, ACL and owner of what a rollback restores. */
#pragma once

#include "session/worker/restore/step_dir.h"

/* Copies those that a rollback keeps, as far as it can. `from` may be -1. */
void file_attributes_copy(int from, int to);

/* Gives a new file those that the change log has for it, and then those of the one it replaces. */
void file_attributes_restore(const struct step *step, int old, int fd);

/* Changes what is known of *uid and *gid to whose the step's file was. */
void file_attributes_owner(const struct step *step, uid_t *uid, gid_t *gid);

/* Whether the session has changed the user.* attributes of what is still there; and their step. */
bool file_attributes_differ(const struct past_node *node);
int file_attributes_reset(const struct plan *p, const struct step *step, struct err *e);
