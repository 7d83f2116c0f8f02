/* The variables that the agent gets. */
#pragma once

#include "session/supervisor/core/session.h"

/* Fills s->plan.env: from the allow-list if the row contains, else with all of the caller's. */
void environment_plan(struct session *s);
