/* The check command, which runs in the sandbox when the agent rests after changes, or exits. */
#pragma once

#include "session/supervisor/core/session.h"

/* The agent has ended with this status. Ends the session, after a check if one is due. */
void check_then_end(struct session *s, int status);

/* With --check-only, gives the command that stands in for the agent and returns true. */
bool check_stands_in(struct session *s, struct strv *argv);
