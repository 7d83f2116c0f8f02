/* What a file has besides its contents and its status, as an entry of the change log keeps it. */
#pragma once

#include "base/reader.h"
#include "session/guard/record/log.h"
#include "session/guard/rule/file_change.h"

#define DETAILS_ACL "system.posix_acl_access"
#define DETAILS_DEFAULT_ACL "system.posix_acl_default"

/* Whether a rollback restores an attribute. Not one that vouches for contents, as capabilities do.
 */
bool details_keeps(const char *name);

/*
 * Fills *out, which borrows `attributes`. Returns false if the file names a user or a group that
 * this process has no number for: such an id is LOG_NO_ID, and such an entry of an ACL is left out.
 */
bool details_read(int root, const struct file_ref *file, struct buf *attributes,
		  struct log_details *out);

/* Takes the next attribute from a log_details's list. False at the end, or if that is damaged. */
bool details_next(struct reader *list, const char **name, struct reader *value);
