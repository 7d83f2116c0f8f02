/* Tells the user what the sandbox has hidden from a program or refused it, and offers the grant. */
#pragma once

#include "session/supervisor/core/session.h"

/* Errors on a task's screen have named these, as in session/policy/mentions.h. Hostile text. */
void refusals_errors(struct session *s, const struct strv *missing, const struct strv *read_only);
