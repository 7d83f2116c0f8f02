/* HTTP/1 on both sides of a connection, one exchange at a time. Every head is written afresh. */
#pragma once

#include "session/gate/connection.h"

void http1_step(struct connection *c); /* The turn of CONNECTION_HTTP1. */
void http1_free(struct http1 *h);      /* Accepts NULL. */
