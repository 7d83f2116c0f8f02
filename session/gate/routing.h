/* Which way a destination is reached, by the session's routes. */
#pragma once

#include "session/config/routes.h"

/* Where --connect-to sends a destination. False if no route matches. */
bool routing_redirect(const struct routes *o, const struct endpoint *wanted, struct endpoint *out);

/* The proxy that a destination is reached through, or NULL. */
const struct proxy *routing_proxy(const struct routes *o, const struct endpoint *wanted);
