/* The programs that the supervisor runs in the sandbox: the agent, which is task 0, and `exec`s. */
#pragma once

#include "session/supervisor/core/session.h"

/* On success answers `starter`, with the agent's pipes if it has no terminal. */
int tasks_start_agent(struct session *s, struct call *starter, int *status, struct err *e);

/* The sandbox is gone or about to go, and its tasks with it. */
void tasks_lost(struct session *s);
