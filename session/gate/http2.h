/* HTTP/2 on both sides of a connection: each of the client's streams is one exchange. */
#pragma once

#include "session/gate/connection.h"

void http2_step(struct connection *c); /* The turn of CONNECTION_HTTP2. */
void http2_free(struct http2 *h);      /* Accepts NULL. */
