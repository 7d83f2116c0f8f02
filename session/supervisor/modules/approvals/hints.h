/* What helps a person to judge a host name, or a request. */
#pragma once

#include "session/grants/grants.h"

/* The end of host that says whose it is, by the Public Suffix List. No rule depends on it. */
const char *hints_domain(const char *host);

/* A caution, to be freed, if host is easily taken for another or for one that is allowed. */
char *hints_warning(const char *host, const struct grants *g);

/* "git push" or "git fetch" if the request or the command line is one. Any argument may be NULL. */
const char *hints_action(const char *path, const char *query, const char *command);
