/* Drafts rules from what a session did. */
#pragma once

#include "base/js.h"

/*
 * From the journal in a session's directory, an array of {rule, verdict, count, programs}, by host.
 * `verdict` says how the last attempt ended. A host that was only read from gets a GET rule.
 */
json_t *suggest_rules(int dir, struct err *e);
