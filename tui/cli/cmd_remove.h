/* `bellglass rm`. It never drops work that has not reached the workspace without a yes. */
#pragma once

#include "tui/cli/command.h"

int remove_run(const struct args *args, struct err *e);
