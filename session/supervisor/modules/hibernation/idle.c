/*
 * Hibernates a session that nobody has used. One timer looks a few times within session.idle, and
 * every look must find that nothing has happened since the one before.
 */
#include <string.h>
#include <sys/param.h>

#include "backends/probe/measurement.h"
#include "backends/sandbox/resources.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/timer.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/broker/offers.h"
#include "session/supervisor/modules/egress/state.h"
#include "session/supervisor/modules/hibernation/private.h"
#include "session/supervisor/modules/ports/table.h"
#include "session/supervisor/modules/status/status.h"

/* An emulated guest that does nothing still takes a share of a processor. */
enum { TICKS = 3, TICK_LEAST_MS = 100, BUSY_PERCENT = 3, CLOCK_STEP_MS = 10 };

static int64_t tick_ms(const struct session *s)
{
	return MAX(settings_number(s->settings, "session.idle") / TICKS, TICK_LEAST_MS);
}

static bool has_stirred(struct session *s)
{
	struct hibernation *h = s->hibernation;
	int64_t cpu_ms = resources_cpu_ms(s->box);
	size_t bytes = sandbox_traffic(s->box).bytes;
	bool stirred = bytes != h->last.bytes || s->uses != h->last.uses ||
		       llabs(cpu_ms - h->last.cpu_ms) >
			       MAX(tick_ms(s) * BUSY_PERCENT / 100, CLOCK_STEP_MS);

	h->gave_up &= s->uses == h->last.uses;
	h->last.cpu_ms = cpu_ms;
	h->last.bytes = bytes;
	h->last.uses = s->uses;
	return stirred;
}

/* Nothing would listen there, to wake it. */
static bool publishes(const struct session *s)
{
	const struct forward *f;

	TAILQ_FOREACH (f, &s->ports->forwards, all)
		if (f->kind != FORWARD_HOST_PORT)
			return true;
	return false;
}

/* Nothing of the vault's is kept under the local key, so waking would take the passphrase. */
static bool holds_vault_secret(const struct session *s)
{
	for (const struct offer *o = s->broker->offers; o; o = o->next)
		if (o->entry && (o->value || o->command) && (!o->login || s->broker->vault_key))
			return true;
	return false;
}

static bool is_needed(const struct session *s)
{
	return hibernation_obstacle(s) || control_attended(s) ||
	       js_is(status_now(s), "activity", "working") || !TAILQ_EMPTY(&s->approvals->queue) ||
	       !LIST_EMPTY(&s->egress->flows) || sandbox_traffic(s->box).streams > 1 ||
	       publishes(s) || holds_vault_secret(s) || s->broker->loan_key;
}

/* A script that does is at work, and would never finish. */
static bool waits_for_clock(const char *command)
{
	AUTO_FREE char *program = xstrndup(command, strcspn(command, " "));

	return strcmp(paths_last(program), "sleep") == 0 &&
	       strpbrk(command + strlen(program), "0123456789");
}

static void on_activity(void *arg, json_t *activity)
{
	struct session *s = arg;
	const json_t *processes = json_object_get(activity, "processes"), *p;
	size_t i;

	if (!s->box || !json_array_size(processes) || s->uses != s->hibernation->last.uses ||
	    is_needed(s))
		return;
	json_array_foreach (processes, i, p)
		if (waits_for_clock(js_str(p, "command", "")))
			return;
	hibernation_begin(s, NULL);
}

static void on_tick(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;
	struct hibernation *h = s->hibernation;

	timer_start(h->tick, tick_ms(s));
	h->quiet_ticks = has_stirred(s) || is_needed(s) || h->gave_up ? 0 : h->quiet_ticks + 1;
	if (h->quiet_ticks >= TICKS)
		sandbox_activity(s->box, on_activity, s);
}

void idle_start(struct session *s)
{
	/* --timeout would not pass, and gVisor dies of saving a socket of the host's. */
	if (!s->terminal || !sandbox_measurement(s->box)->saves_memory ||
	    !settings_number(s->settings, "session.idle") ||
	    settings_number(s->settings, "session.timeout") ||
	    s->plan.weaken & (WEAKEN_HOST_NETWORK | WEAKEN_DOCKER_SOCKET))
		return;
	s->hibernation->tick = evtimer_new(s->loop, on_tick, s);
	has_stirred(s);
	timer_start(s->hibernation->tick, tick_ms(s));
}
