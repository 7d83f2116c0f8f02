/*
 * The topics `usage` and `activity`. Usage is sampled again only while someone watches and the
 * sandbox is busy, so an idle session never wakes. Getting the topic sets it going again.
 */
#include <event2/event.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/isolation/isolation.h"

enum { TICK_MS = 1000, BUSY_PERCENT = 3 };

struct isolation {
	struct event *tick;
	int64_t sampled; /* When. */
	struct sandbox_usage last;
	int64_t percent;
	json_t *activity; /* The last answer, while someone watches. */
	bool asking;
};

static void on_activity(void *arg, json_t *activity)
{
	struct session *s = arg;

	s->isolation->asking = false;
	json_decref(s->isolation->activity);
	s->isolation->activity = control_watched(s, "activity") ? json_incref(activity) : NULL;
	control_changed(s, "activity");
}

static void ask_activity(struct session *s)
{
	if (s->isolation->asking)
		return;
	s->isolation->asking = true;
	sandbox_activity(s->box, on_activity, s);
}

static void on_tick(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;
	struct isolation *u = s->isolation;

	if (!s->box)
		return;
	struct sandbox_usage now = sandbox_usage(s->box);
	int64_t spent = now.cpu_ms - u->last.cpu_ms, time = clock_ms();

	u->percent = spent > 0 ? spent * 100 / (time - u->sampled + 1) : 0;
	u->last = now;
	u->sampled = time;
	if ((u->percent >= BUSY_PERCENT && control_watched(s, "usage")) ||
	    control_watched(s, "activity"))
		timer_start(u->tick, TICK_MS);
	control_changed(s, "usage");
	if (control_watched(s, "activity"))
		ask_activity(s);
	else
		js_drop(&u->activity);
}

static const struct isolation *wake(struct session *s)
{
	struct isolation *u = s->isolation;

	if (!u) {
		u = s->isolation = xcalloc(1, sizeof *u);
		u->tick = evtimer_new(s->loop, on_tick, s);
	}
	/* A sample from just now is the last tick's, on its way to those who watch. */
	if (!evtimer_pending(u->tick, NULL) &&
	    (clock_ms() - u->sampled > TICK_MS / 2 || control_watched(s, "activity"))) {
		u->last = sandbox_usage(s->box);
		u->sampled = clock_ms();
		u->percent = 0;
		timer_start(u->tick, TICK_MS);
	}
	return u;
}

json_t *usage_describe(struct session *s)
{
	/* What the host could count is kubectl's, and not the agent's. */
	if (!s->box || backend_elsewhere(s->row))
		return json_object();
	const struct isolation *u = wake(s);

	return json_pack("{sI sI sI}", "cpu", (json_int_t)u->percent, "memory",
			 (json_int_t)u->last.memory, "seconds", (json_int_t)u->last.cpu_ms / 1000);
}

json_t *usage_describe_activity(struct session *s)
{
	if (!s->box)
		return json_object();
	if (!wake(s)->activity)
		ask_activity(s);
	return json_incref(s->isolation->activity);
}

static void reply_activity(void *call, json_t *activity)
{
	call_reply(call, json_pack("{sO}", "data", activity));
}

void usage_get_activity(struct session *s, struct call *call)
{
	sandbox_activity(s->box, reply_activity, call);
}

void usage_close(struct session *s)
{
	if (!s->isolation)
		return;
	event_free(s->isolation->tick);
	json_decref(s->isolation->activity);
	free(mem_take(&s->isolation));
}
