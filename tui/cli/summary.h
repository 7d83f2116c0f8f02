/*
 * What is said when a session ends: files changed, hosts reached, secrets used, how to roll back.
 */
#pragma once

#include "base/js.h"

/*
 * Prints an `exit` event's data on stderr. If `brief`, a session that did nothing prints nothing.
 */
void summary_print(const char *name, const json_t *ending, bool brief);
