/* Prints the counts that the operation `diff` gives, as `git diff` lays them out. */
#pragma once

#include "base/err.h"

int diffstat_print(int fd, struct err *e);
int diffstat_print_names(int fd, struct err *e);
