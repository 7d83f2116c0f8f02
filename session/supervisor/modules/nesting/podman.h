/* Settings with which Podman, which needs no daemon, runs containers inside the sandbox. */
#pragma once

#include "session/supervisor/core/session.h"

int podman_plan(struct session *s, struct err *e);
