/* A response's body on its way to the client: unpacked, rid of echoed secrets, and packed again. */
#pragma once

#include "session/gate/echo.h"
#include "session/gate/meter.h"

enum body_filter_kind {
	BODY_FILTER_PLAIN,
	BODY_FILTER_GZIP,
	BODY_FILTER_DEFLATE,
	BODY_FILTER_UNPACK, /* Either of those two, left unpacked. */
	BODY_FILTER_GRPC,
	BODY_FILTER_WEBSOCKET,
	BODY_FILTER_TUNNEL, /* An upgrade to something unknown, where no byte may be kept waiting.
			     */
};

struct body_filter *body_filter_new(enum body_filter_kind kind);
void body_filter_free(struct body_filter *f); /* Accepts NULL. */

/* Has the meter read the body, unpacked. The meter must outlive the filter. */
void body_filter_meter(struct body_filter *f, struct meter *meter);

enum body_filter_result { BODY_FILTER_MORE, BODY_FILTER_DONE, BODY_FILTER_CORRUPT };

/* Moves bytes from in to out, until out holds about `room`. `last`: no more will be added to in. */
enum body_filter_result body_filter_run(struct body_filter *f, const struct echo_set *set,
					struct evbuffer *in, bool last, struct evbuffer *out,
					size_t room);
