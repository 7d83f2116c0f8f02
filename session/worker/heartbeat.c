#include "session/worker/heartbeat.h"

#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/jailed.h"
#include "session/worker/store/progress.h"

enum { BEAT_NS = 500000000 };

static void *beat(void *arg)
{
	struct heartbeat *h = arg;
	int64_t deadline = 0;

	for (uint64_t beats; fd_read_full(h->timer, &beats, sizeof beats) > 0;) {
		if (progress_take())
			deadline = clock_ms() + h->patience_ms;
		pthread_mutex_lock(&h->lock);
		if (clock_ms() < deadline)
			jailed_busy(h->channel);
		pthread_mutex_unlock(&h->lock);
	}
	return NULL;
}

void heartbeat_start(struct heartbeat *h, int64_t patience_ms)
{
	struct err e = { 0 };
	pthread_t thread;

	h->patience_ms = patience_ms;
	h->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	int error = h->timer < 0 ? errno : pthread_create(&thread, NULL, beat, h);

	if (error) {
		err_set(&e, error, "start a thread");
		jailed_fail(h->channel, &e);
	}
	heartbeat_set_working(h, true);
}

void heartbeat_set_working(const struct heartbeat *h, bool working)
{
	struct timespec gap = { 0, working ? BEAT_NS : 0 };

	progress_note();
	timerfd_settime(h->timer, 0, &(struct itimerspec){ gap, gap }, NULL);
}
