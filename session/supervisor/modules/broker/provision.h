/* Works out a session's offers from its settings, the vault and the caller's environment. */
#pragma once

#include "session/supervisor/modules/broker/state.h"

/*
 * Takes brokered values out of this process's environment and the plan's, puts placeholders in the
 * plan, and adds the grants that go with them.
 */
int provision_secrets(struct broker *b, struct err *e);
