/* A call in sequential code: a coroutine's, or what runs before and after the event loop. */
#pragma once

#include "base/ipc/channel.h"

/* As channel_call, but returns the reply's body, for message_free; or NULL with why in e. */
void *channel_await(struct channel *c, struct message m, layout_fn *reply, int timeout_ms,
		    struct err *e);
