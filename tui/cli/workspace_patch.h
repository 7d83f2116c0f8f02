/* Prints a patch: byte for byte, or on a terminal in colour with the agent's bytes escaped. */
#pragma once

#include "base/err.h"

int workspace_print_patch(int fd, struct err *e);
