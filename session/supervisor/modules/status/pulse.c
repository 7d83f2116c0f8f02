/* Whether the agent is working. Signs of work set a timer going, which stops once they cease. */
#include "backends/sandbox/resources.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/supervisor/modules/status/state.h"

enum { TICK_MS = 1000, REST_MS = 3000, BUSY_PERCENT = 5 };

const char *pulse_activity(const struct standing *st)
{
	if (st->called || js_int(st->shown, "requests", 0))
		return "waiting";
	if (!st->resting || js_is(json_object_get(st->shown, "check"), "result", "running"))
		return "working";
	return "idle";
}

/* A compiler says nothing for minutes. The first sample of a run only sets the mark. */
static bool computes(struct session *s, int64_t now)
{
	struct standing *st = s->standing;
	int64_t cpu_ms = resources_cpu_ms(s->box);
	bool busy =
		st->sampled && (cpu_ms - st->cpu_ms) * 100 >= (now - st->sampled) * BUSY_PERCENT;

	st->cpu_ms = cpu_ms;
	st->sampled = now;
	return busy;
}

static void on_tick(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;
	struct standing *st = s->standing;
	int64_t now = clock_ms();

	if (st->busy || !s->box)
		return;
	if (now - st->stirred < TICK_MS / 2)
		st->sampled = 0;
	else if (computes(s, now))
		st->stirred = now;
	if (now - st->stirred < REST_MS) {
		timer_start(st->tick, TICK_MS);
		return;
	}
	st->sampled = 0;
	st->resting = true;
	status_touch(s);
}

void status_stir(struct session *s)
{
	struct standing *st = s->standing;

	if (!st || !st->tick)
		return;
	st->stirred = clock_ms();
	st->stirs++;
	if (!evtimer_pending(st->tick, NULL))
		timer_start(st->tick, TICK_MS);
	if (st->resting)
		status_touch(s);
	st->resting = false;
}

void status_called(struct session *s, bool called)
{
	if (!s->standing || s->standing->called == called)
		return;
	s->standing->called = called;
	status_touch(s);
}

void status_busy(struct session *s, int change)
{
	struct standing *st = s->standing;

	if (!st || (change <= 0 && !st->busy))
		return;
	st->busy = change ? st->busy + change : 0;
	status_stir(s);
}

bool status_resting(const struct session *s)
{
	return s->standing && s->standing->resting;
}

uint64_t status_stirs(const struct session *s)
{
	return s->standing->stirs;
}

void pulse_open(struct session *s)
{
	s->standing->tick = evtimer_new(s->loop, on_tick, s);
}
