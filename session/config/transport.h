/* Which way the user's files reach a sandbox. */
#pragma once

#include "backends/sandbox/sandbox.h"
#include "session/config/settings.h"

/* "served", or else "synced" or "bare" with the reason in `why`. settings may be NULL. */
const char *transport_choose(const struct backend_ops *row, const struct settings *settings,
			     struct err *why);
