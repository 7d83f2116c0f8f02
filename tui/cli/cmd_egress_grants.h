/* Subcommands about rules. They ask a running session, or else work on the project's files. */
#pragma once

#include "tui/cli/command.h"

/* Turns --once, --always and --for into `scope` and `for`. Returns 0 or EXIT_USAGE. */
int egress_read_terms(const struct args *args, json_t *fields, struct err *e);

int egress_grants_list(const struct args *args, struct err *e);
int egress_grants_add(const struct args *args, struct err *e); /* And `grants edit`. */
int egress_grants_revoke(const struct args *args, struct err *e);
int egress_policy_check(const struct args *args, struct err *e);
int egress_policy_suggest(const struct args *args, struct err *e);
