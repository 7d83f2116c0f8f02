/* The container.* settings, which a devcontainer.json fills in. A row with no boundary has none. */
#pragma once

#include "session/supervisor/core/session.h"

/* Comes after the mounts are planned, so that no variable can have a say in them. */
void container_environment(struct session *s);

/* The session's command, behind a shell that first runs the set-up commands if there are any. */
void container_command(const struct session *s, struct strv *argv);
