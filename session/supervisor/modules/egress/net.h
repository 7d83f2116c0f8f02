/* Answers the gate's questions from the grants, and keeps track of its connections. */
#pragma once

#include "session/supervisor/modules/egress/state.h"

/* For what the gate says. Their argument is the struct egress. */
extern const struct handler net_handlers[];

/* The gate has gone, and its connections with it. */
void net_reset(struct egress *g);

/* Closes each connection that the grants no longer allow. */
void net_review(struct session *s);

/* Goes on with the requests that waited for a secret's value, or refuses them with `failure`. */
void net_resume(struct session *s, const char *secret, const char *failure);

/* Records a connection that went around the gate, on a row with no boundary. */
void net_bypassed(void *session, int protocol, const struct sockaddr *to,
		  const struct sandbox_program *by);
