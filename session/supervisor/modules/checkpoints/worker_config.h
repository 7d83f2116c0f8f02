/* What the worker is told about a session. */
#pragma once

#include "session/supervisor/core/session.h"

/* The worker's config (worker/worker.h). `running` is false for a session that has ended. */
json_t *workspace_config(struct session *s, const char *store, const char *key, bool running,
			 struct err *e);
