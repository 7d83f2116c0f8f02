/*
 * Secrets that were found in the workspace's files. The agent reads a placeholder for each, and
 * using that at the secret's own host makes a secret request.
 */
#pragma once

#include "secrets/secret.h"
#include "session/session.h"

/*
 * Call it for each masked value, as often as you like, and always before a change of the agent's
 * reaches the file: a value stays with the hosts that it was first seen with. `name` is its
 * variable or key, and `host` the HOST[:PORT] that the file itself gives for it, or NULL. All of it
 * is borrowed and checked here.
 */
void found_offer(struct session *s, const char *name, const char *path, const char *host,
		 const char *placeholder, const struct secret *value);
