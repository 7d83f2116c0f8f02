/* A connection's first states: ask, learn what it speaks, check its SNI, and choose its way. */
#pragma once

#include "session/gate/connection.h"

void opening_ask(struct connection *c, const union address *to); /* `to` may be NULL. */

/* Brings c->sniff up to date. True once the protocol is known. */
bool opening_sniff(struct connection *c);

/* Whether a client is expected to speak first, going by its port. */
bool opening_is_web(const struct connection *c);

/* The turns of CONNECTION_PREAMBLE, CONNECTION_ASKING and CONNECTION_OPENING. */
void opening_preamble(struct connection *c);
void opening_await(struct connection *c);
void opening_step(struct connection *c);
