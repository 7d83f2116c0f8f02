/*
 * The worker answers no ping while it works, so a thread speaks for it. That falls silent once the
 * work has made no progress (store/progress.h) for `patience_ms`, and the worker is then replaced.
 */
#pragma once

#include <pthread.h>

#include "base/ipc/channel.h"

struct heartbeat {
	struct channel *channel;
	pthread_mutex_t lock; /* Whoever uses the channel holds it. */
	int64_t patience_ms;
	int timer;
};

/* Call it inside the jail, which a thread inherits. It begins as working. */
void heartbeat_start(struct heartbeat *h, int64_t patience_ms);

/* The thread sleeps for good while this is false. */
void heartbeat_set_working(const struct heartbeat *h, bool working);
