/* The supervisor's side of masking. */
#pragma once

#include "secrets/secret.h"
#include "session/policy/mask_config.h"
#include "session/supervisor/modules/guard/guarded.h"

/* The workspace's. Its files include those that the guard has masked so far. */
void masks_config(const struct session *s, struct mask_config *out);

/* What marks_open takes, for the session's project. Both are to be freed, and NULL on failure. */
char *masks_marks_path(const struct session *s);
struct secret *masks_key(const struct session *s, struct err *e);

/*
 * What mask_config_read takes, for the tree that is at `target` inside. With `seen`, its files
 * include those that the guard has masked so far, and "marks" and "key" are what marks_open
 * takes. That file is in the session's directory, from when the masks module has been prepared.
 */
json_t *masks_settings(const struct session *s, const char *target, bool seen);
