/* A session whose command has no profile. Any agent may be started from it. */
#pragma once

#include <string.h>

#include "session/config/settings.h"

static inline bool settings_is_shell(const struct settings *settings)
{
	const char *profile = settings_text(settings, "agent.profile");

	return !profile || strcmp(profile, "none") == 0;
}
