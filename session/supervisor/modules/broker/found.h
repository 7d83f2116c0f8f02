/*
 * Secrets that were found in the workspace's files. The agent reads a placeholder for each, and
 * using that at the secret's own host makes a secret request.
 */
#pragma once

#include "secrets/secret.h"
#include "session/supervisor/core/session.h"

/*
 * Call it for each masked value, as often as you like. `name` is its variable or key, and `host`
 * the HOST[:PORT] that the file itself gives for it, or NULL. Those two decide where it may go, so
 * no write of the agent's may move a value to another name or host. All of it is borrowed.
 */
void found_offer(struct session *s, const char *name, const char *path, const char *host,
		 const char *placeholder, const struct secret *value);
