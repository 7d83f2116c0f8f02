/* Works out a session's offers from its settings, the vault and the caller's environment. */
#pragma once

#include "session/supervisor/modules/egress/state.h"

int provision_check_grant(const char *value, struct err *e); /* NAME or VAR@HOST */
int provision_check_host(const char *value, struct err *e);  /* A rule that may own a secret. */

/*
 * Takes brokered values out of this process's environment and the plan's, puts placeholders in the
 * plan, and adds the grants that go with them.
 */
int provision_secrets(struct egress *g, struct err *e);
