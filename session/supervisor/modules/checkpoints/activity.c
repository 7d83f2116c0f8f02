#include "session/supervisor/modules/checkpoints/activity.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "session/supervisor/modules/guard/mapped.h"

enum { HOST_SEARCH_MS = 3 };

void activity_mapped(struct session *s, struct strv *out)
{
	AUTO_PIDS struct pids all = { 0 };

	mapped_add_inside(s, s->workspace, false, out);
	int64_t deadline = clock_ms() + HOST_SEARCH_MS;

	process_tree_all(&all);
	for (size_t i = all.count; i-- && clock_ms() <= deadline;)
		mapped_add(s->workspace, all.items[i], false, out);
}

static int64_t read_clock(clockid_t clock)
{
	struct timespec now = { 0 };

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Changes whenever any process of the sandbox has run. 0 if that cannot be known. */
static uint64_t hash_clocks(struct session *s)
{
	AUTO_PIDS struct pids pids = { 0 };
	uint64_t clocks = 0;

	if (!s->box)
		return 1;
	if (backend_contains(s->row))
		sandbox_processes(s->box, &pids);
	for (size_t i = 0; i < pids.count; i++) {
		pid_t pid = pids.items[i];
		clockid_t clock;

		if (clock_getcpuclockid(pid, &clock) != 0)
			return 0;
		clocks += (uint64_t)read_clock(clock) * (2 * (uint64_t)pid + 1);
	}
	return clocks;
}

static void add_span(struct idleness *i, int64_t from, int64_t until)
{
	if (i->count && i->spans[i->count - 1].from == from)
		i->count--;
	if (i->count == IDLE_SPANS_MAX)
		memmove(i->spans, i->spans + 1, --i->count * sizeof *i->spans);
	i->spans[i->count++] = (struct idle_span){ from, until };
}

void idleness_load(struct idleness *i, const json_t *stored)
{
	json_int_t from, until;
	json_t *span;
	size_t at;

	*i = (struct idleness){ .since = js_int(stored, "idle_since", 0), .clocks = 1 };
	json_array_foreach (json_object_get(stored, "idle"), at, span)
		if (json_unpack(span, "[II]", &from, &until) == 0)
			add_span(i, from, until);
}

void idleness_save(const struct idleness *i, const struct session *s, json_t *stored)
{
	json_t *spans = json_array();

	for (const struct idle_span *span = i->spans; span < i->spans + i->count; span++)
		json_array_append_new(
			spans, json_pack("[II]", (json_int_t)span->from, (json_int_t)span->until));
	json_object_set_new(stored, "idle", spans);
	js_set_int(stored, "idle_since", s->box ? 0 : i->since);
}

/*
 * A file's time can lag by a tick, so a span ends by the coarse clock and begins by the fine one.
 */
void idleness_sample(struct idleness *i, struct session *s)
{
	int64_t until = read_clock(CLOCK_REALTIME_COARSE);
	uint64_t clocks = hash_clocks(s);

	if (i->since && clocks && clocks == i->clocks)
		add_span(i, i->since, until);
	else
		i->since = read_clock(CLOCK_REALTIME);
	i->clocks = clocks;
}

void idleness_interrupt(struct idleness *i, struct session *s)
{
	idleness_sample(i, s);
	i->since = 0;
}
