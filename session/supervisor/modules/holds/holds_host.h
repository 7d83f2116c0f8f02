/* What the supervisor tells the holds of the host: see session/guard/holds/hold_host.h. */
#pragma once

#include "session/supervisor/modules/guard/guarded.h"

/* Makes the rule's config for a tree, and adds to the paths that its jail may read. */
json_t *holds_host_describe(const struct guarded_tree *t, json_t *may_read);

/*
 * {path, text} for any path: of a config file only the settings that lead to other files, and of
 * git's one-line files the line. The text is empty if it cannot be read.
 */
json_t *holds_host_file(const char *path);
