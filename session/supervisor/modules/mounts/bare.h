/* Which of the directories that the user shows are given with no guard in front. */
#pragma once

#include "session/supervisor/core/session.h"

/* `real` is link-free. Nothing that an agent can write has a say in the answer. */
bool bare_directory(struct session *s, const char *real);
