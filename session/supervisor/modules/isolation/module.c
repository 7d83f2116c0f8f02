#include <string.h>

#include "backends/probe/measurement.h"
#include "base/mem.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/isolation/isolation.h"

static int prepare(struct session *s, struct err *e)
{
	struct launch *plan = &s->plan;

	plan->network = strcmp(settings_text(s->settings, "sandbox.network"), "none") != 0;
	if (plan->weaken & WEAKEN_HOST_NETWORK) {
		AUTO_FREE char *resolvers = realpath("/etc/resolv.conf", NULL);

		if (!plan->network)
			return err_set(
				e, 0,
				"--network none and --weaken host-network contradict each other");
		if (resolvers)
			launch_mount(plan, MOUNT_RO, ROLE_SESSION, resolvers, "/etc/resolv.conf");
	}
	limits_choose_defaults(s);
	return limits_from_settings(s->settings, &plan->limits, e);
}

static json_t *describe_cell(const struct measured_cell *cell)
{
	return json_pack("{ss so sb}", "verdict", cell->verdict, "evidence",
			 js_text(cell->evidence), "weak", cell->weak);
}

static json_t *describe_measurement(const struct measurement *m)
{
	json_t *filesystem = describe_cell(&m->filesystem), *reach = json_array();

	js_set_text(filesystem, "via", m->via);
	js_set_text(filesystem, "transport", m->transport);
	for (size_t i = 0; i < m->attempt_count; i++)
		json_array_append_new(reach, json_pack("{ss so ss}", "what", m->attempts[i].what,
						       "path", js_text(m->attempts[i].path),
						       "result", m->attempts[i].result));
	return json_pack("{so sb si so so so so so sI ss}", "engine", js_text(m->engine),
			 "emulated", m->emulated, "uid", m->uid, "filesystem", filesystem,
			 "network", describe_cell(&m->network), "kernel", describe_cell(&m->kernel),
			 "privilege", describe_cell(&m->privilege), "reach", reach, "start_ms",
			 (json_int_t)m->start_ms, "snapshots",
			 m->saves_memory ? "memory" : "files");
}

static json_t *describe_isolation(struct session *s)
{
	json_t *data = s->box ? describe_measurement(sandbox_measurement(s->box)) : json_object();

	js_set_text(data, "row", backend_name(s->row));
	json_object_set_new(
		data, "weakened",
		weaken_words(s->plan.weaken | (sandbox_nested(s->box) ? WEAKEN_NESTING : 0)));
	if (s->box)
		json_object_set_new(data, "limits", limits_describe(s));
	return data;
}

/* Without a header, this is the only way that the user learns of a boundary that is not there. */
static void mention_gap(struct session *s, const char *name, const struct measured_cell *cell)
{
	if (cell->weak && (s->plan.weaken || strcmp(cell->verdict, "exposed") == 0))
		session_notice(s, "weakened: %s is %s (%.*s)", name, cell->verdict,
			       (int)strcspn(cell->evidence, ";"), cell->evidence);
}

void isolation_announce(struct session *s)
{
	journal_add(s, "isolation", describe_isolation(s));
	control_changed(s, "isolation");
}

static int start(struct session *s, UNUSED struct err *e)
{
	const struct measurement *m = sandbox_measurement(s->box);

	isolation_announce(s);
	mention_gap(s, "filesystem", &m->filesystem);
	mention_gap(s, "network", &m->network);
	mention_gap(s, "privilege", &m->privilege);
	control_changed(s, "usage");
	return 0;
}

static const struct topic topics[] = {
	{ .name = "isolation", .describe = describe_isolation },
	{ .name = "usage", .describe = usage_describe },
	{ .name = "activity", .describe = usage_describe_activity, .get = usage_get_activity },
	{ 0 },
};

const struct module isolation_module = {
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.close = usage_close,
};
