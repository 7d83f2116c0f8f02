/* `bellglass rm`. It never drops staged work that was not applied without a yes. */
#pragma once

#include "tui/cli/command.h"

int remove_run(const struct args *args, struct err *e);
