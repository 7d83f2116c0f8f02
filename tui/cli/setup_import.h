/* The `vault import` subcommand: the secrets of a .env file become vault entries. */
#pragma once

#include "tui/cli/command.h"

int import_command(const struct args *args, struct err *e);
