/* Telling a client who refused it and why, in the protocol that it speaks. */
#pragma once

#include "session/gate/connection.h"

enum {
	STATUS_BAD_REQUEST = 400,
	STATUS_FORBIDDEN = 403,
	STATUS_TOO_LARGE = 431,
	STATUS_BAD_GATEWAY = 502,
	STATUS_UNAVAILABLE = 503,
};

/* Lets go of the server and enters CONNECTION_REFUSING. */
void refusal_begin(struct connection *c, int status, const char *reason);
void refusal_step(struct connection *c);

/* "bellglass refused HOST:PORT: reason", as one line of printable ASCII. To be freed. */
char *refusal_text(const struct connection *c, int status, const char *reason);
