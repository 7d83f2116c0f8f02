/* Answers the gate's questions from the grants, and keeps track of its connections. */
#pragma once

#include "session/supervisor/modules/egress/state.h"

void net_open(struct egress *g);
void net_close(struct egress *g);

/* A question or an event, as gate/gate.h lists them. */
void net_message(struct egress *g, const char *type, json_t *body);

/* The gate has gone, and its connections with it. */
void net_reset(struct egress *g);

/* Closes each connection that the grants no longer allow. */
void net_review(struct egress *g);

/* Goes on with the requests that waited for a secret's value, or refuses them with `failure`. */
void net_resume(struct egress *g, const char *secret, const char *failure);
