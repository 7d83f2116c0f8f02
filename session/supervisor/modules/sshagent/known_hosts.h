/* Names for ssh keys: their fingerprints, and what the user's known_hosts calls them. */
#pragma once

#include "base/strv.h"

struct fingerprint {
	char text[56]; /* As ssh-keygen -l shows it. */
};

struct fingerprint known_hosts_fingerprint(const void *key, size_t size);

/*
 * The name that known_hosts text has for a host key, to be freed, or NULL. A hashed name is found
 * only if it is one of `guesses`.
 */
char *known_hosts_name(const char *known_hosts, const struct fingerprint *key,
		       const struct strv *guesses);
