/* The supervisor's side of masking. */
#pragma once

#include "session/supervisor/modules/guard/guarded.h"

/*
 * What mask_config_read takes, for the tree that is at `target` inside. With `seen`, its files
 * include those that the guard has masked so far, and "marks" and "key" are what marks_open
 * takes. That file is in the session's directory, from when the masks module has been prepared.
 */
json_t *masks_settings(const struct session *s, const char *target, bool seen);
