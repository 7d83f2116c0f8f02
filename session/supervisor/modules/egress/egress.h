/* The supervisor's side of the network and of secrets, as docs/reference/egress.md describes. */
#pragma once

#include "session/supervisor/core/session.h"

/* Records a connection that went around the gate, on a row with no boundary. */
void egress_bypassed(void *session, int protocol, const struct sockaddr *to,
		     const struct sandbox_program *by);
