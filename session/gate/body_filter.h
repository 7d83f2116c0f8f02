/* A response's body on its way to the client: unpacked, rid of echoed secrets, and packed again. */
#pragma once

#include "session/gate/echo.h"

enum filter_kind {
	FILTER_PLAIN,
	FILTER_GZIP,
	FILTER_DEFLATE,
	FILTER_UNPACK, /* Either of those two, left unpacked. */
	FILTER_GRPC,
	FILTER_WEBSOCKET,
	FILTER_TUNNEL, /* An upgrade to something unknown, where no byte may be kept waiting. */
};

struct filter *filter_new(enum filter_kind kind);
void filter_free(struct filter *f); /* Accepts NULL. */

enum filter_result { FILTER_MORE, FILTER_DONE, FILTER_CORRUPT };

/* Moves bytes from in to out, until out holds about `room`. `last`: no more will be added to in. */
enum filter_result filter_run(struct filter *f, const struct echo_set *set, struct evbuffer *in,
			      bool last, struct evbuffer *out, size_t room);
