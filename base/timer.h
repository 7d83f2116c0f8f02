/* libevent's timers, in milliseconds. Apart from clock.h, which programs without libevent use. */
#pragma once

#include <event2/event.h>

#include "base/clock.h"

/* Sets the timer going, or sets it anew if it is pending. */
static inline void timer_start(struct event *timer, int64_t ms)
{
	struct timeval wait = clock_timeval(ms);

	evtimer_add(timer, &wait);
}
