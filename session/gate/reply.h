/* The response half of an exchange: from `arriving` to `response`, or made by the gate itself. */
#pragma once

#include "session/gate/exchange.h"

/* Moves on what has arrived, with echoes swapped back. */
void reply_step(struct exchange *x);

/* Swaps echoes back in a head that does not pass through `arriving`, such as a 103's. */
void reply_clean(const struct exchange *x, struct head *h);

/* Settles the exchange, or breaks it if a response has begun. */
void reply_refuse(struct exchange *x, int status, const char *reason);
