/* What the subcommands that run git share. */
#pragma once

#include "tui/cli/command.h"

void commit_print(const json_t *preview);

/* Asks on the terminal. Without one, the error says how a script goes ahead. */
int commit_confirm(const json_t *preview, const char *question, struct err *e);
