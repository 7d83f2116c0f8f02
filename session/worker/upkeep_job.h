/* Work on a store that needs no session: forgetting one, or collecting garbage. */
#pragma once

#include "session/worker/messages.h"

int upkeep_job_run(const struct upkeep *u, struct upkeep_result *out, struct err *e);
