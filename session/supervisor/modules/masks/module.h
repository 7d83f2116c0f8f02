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
