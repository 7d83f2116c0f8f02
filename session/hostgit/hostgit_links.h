/* Git writes through a symbolic link in its own directory, to wherever the agent points it. */
#pragma once

#include "session/hostgit/hostgit.h"

/* Fails if adding or committing would meet one. `branch` is a full name, or NULL. */
int hostgit_links_check(const struct hostgit *g, const char *branch, struct err *e);
