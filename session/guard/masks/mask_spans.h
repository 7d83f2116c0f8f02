/* Placeholders, for a process that has the project's key but guards no tree. */
#pragma once

#include "secrets/secret.h"
#include "session/policy/mask.h"

/* What the agent reads in place of a span that was found in `bytes`. It is as long. To be freed. */
char *mask_spans_placeholder(const struct secret *key, const char *bytes,
			     const struct mask_found *found, size_t span);
