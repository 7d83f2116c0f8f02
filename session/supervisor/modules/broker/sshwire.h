/* What a message to an ssh agent asks for (draft-miller-ssh-agent). The message is hostile. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/strv.h"

enum { SSHWIRE_MAX = 256 << 10 };

enum sshwire_kind {
	SSHWIRE_REFUSED,  /* It would change the agent, or is not understood. */
	SSHWIRE_HARMLESS, /* It lists public keys, or tells the agent which host is being talked to.
			   */
	SSHWIRE_SIGN,
};

struct sshwire_fingerprint {
	char text[56]; /* As ssh-keygen -l shows it, or empty. */
};

struct sshwire_request {
	enum sshwire_kind kind;
	struct sshwire_fingerprint key, host_key;
	char user[64];  /* If it signs a login. */
	char space[64]; /* If it signs a file or a commit: the namespace, such as "git". */
};

/* `message` is without its length. */
struct sshwire_request sshwire_read(const uint8_t *message, size_t size);

/*
 * The name that known_hosts text has for a host key, to be freed, or NULL. A hashed name is found
 * only if it is one of `guesses`.
 */
char *sshwire_known_host(const char *known_hosts, const struct sshwire_fingerprint *key,
			 const struct strv *guesses);
