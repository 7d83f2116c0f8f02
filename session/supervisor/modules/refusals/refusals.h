/* Tells the user what the sandbox has hidden from a program or refused it, and offers the grant. */
#pragma once

#include "session/supervisor/core/session.h"

/* An error on a task's screen has named these, as in session/policy/mentions.h. Hostile text. */
void refusals_absent(struct session *s, const struct strv *mentions);
