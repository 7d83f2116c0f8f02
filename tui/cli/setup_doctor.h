/* The `doctor` subcommand: what works on this machine, and how to mend what does not. */
#pragma once

#include "tui/cli/command.h"

int doctor_command(const struct args *args, struct err *e);
