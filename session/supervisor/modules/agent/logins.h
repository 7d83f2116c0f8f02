/*
 * An agent's login files, shared by all the projects that use its profile. Agents replace them by
 * rename, which a mount would not survive, so the newer side is copied at the start and the end.
 */
#pragma once

#include "session/supervisor/modules/agent/home_helper.h"

void logins_exchange(struct home_helper *h, bool ending);
