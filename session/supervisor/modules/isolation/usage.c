/*
 * The topics `usage` and `activity`. Usage is sampled again only while someone watches and the
 * sandbox is busy, so an idle session never wakes. Getting the topic sets it going again.
 */
#include <event2/event.h>

#include "backends/sandbox/blocking.h"
#include "base/clock.h"
#include "base/mem.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/isolation/isolation.h"

enum { TICK_MS = 1000, BUSY_PERCENT = 3 };

struct isolation {
	struct event *tick;
	bool ticking;
	int64_t sampled; /* When. */
	struct sandbox_usage last;
	int64_t percent;
};

static void schedule(struct isolation *u)
{
	struct timeval interval = clock_timeval(TICK_MS);

	u->ticking = true;
	event_add(u->tick, &interval);
}

static void on_tick(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;
	struct isolation *u = s->isolation;

	u->ticking = false;
	if (!s->box)
		return;
	struct sandbox_usage now = sandbox_usage(s->box);
	int64_t spent = now.cpu_ms - u->last.cpu_ms, time = clock_ms();

	u->percent = spent > 0 ? spent * 100 / (time - u->sampled + 1) : 0;
	u->last = now;
	u->sampled = time;
	if ((u->percent >= BUSY_PERCENT && control_watched(s, "usage")) ||
	    control_watched(s, "activity"))
		schedule(u);
	control_changed(s, "usage");
	control_changed(s, "activity");
}

static const struct isolation *wake(struct session *s)
{
	struct isolation *u = s->isolation;

	if (!u) {
		u = s->isolation = xcalloc(1, sizeof *u);
		u->tick = evtimer_new(s->loop, on_tick, s);
	}
	/* A sample from just now is the last tick's, on its way to those who watch. */
	if (!u->ticking &&
	    (clock_ms() - u->sampled > TICK_MS / 2 || control_watched(s, "activity"))) {
		u->last = sandbox_usage(s->box);
		u->sampled = clock_ms();
		u->percent = 0;
		schedule(u);
	}
	return u;
}

json_t *usage_describe(struct session *s)
{
	if (!s->box)
		return json_object();
	const struct isolation *u = wake(s);

	return json_pack("{sI sI sI}", "cpu", (json_int_t)u->percent, "memory",
			 (json_int_t)u->last.memory, "seconds", (json_int_t)u->last.cpu_ms / 1000);
}

json_t *usage_describe_activity(struct session *s)
{
	if (!s->box)
		return json_object();
	wake(s);
	return sandbox_activity_blocking(s->box);
}

void usage_close(struct session *s)
{
	if (s->isolation)
		event_free(s->isolation->tick);
	free(s->isolation);
}
