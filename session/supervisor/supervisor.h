/* A session from start to end: the modules take each step in turn, and the loop serves clients. */
#pragma once

#include "session/protocol/start.h"
#include "session/supervisor/core/session.h"

extern const struct module *const supervisor_modules[];

/* Takes the descriptors in start. Returns when the session, or its review, is over. */
int supervisor_run(struct start *start);
