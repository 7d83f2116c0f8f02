/* How to get a missing program on this machine's distribution. */
#pragma once

#include "base/err.h"

/*
 * The command that installs a package, named as Debian names it, on the distribution that this
 * os-release text describes. NULL if none is known.
 */
char *distro_command_for(const char *os_release, const char *package);

/* Appends that command to an error as its fix. Returns -1. */
int distro_hint(struct err *e, const char *package);
