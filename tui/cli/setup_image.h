/* The `image` subcommands. */
#pragma once

#include "tui/cli/command.h"

int image_command_import(const struct args *args, struct err *e);
int image_command_list(const struct args *args, struct err *e);
int image_command_remove(const struct args *args, struct err *e);
