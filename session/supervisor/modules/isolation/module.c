#include <string.h>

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
	return limits_from_settings(s->settings, &plan->limits, e);
}

static json_t *describe_isolation(struct session *s)
{
	json_t *data = s->box ? json_copy(sandbox_measured(s->box)) : json_object();

	js_set_text(data, "row", backend_name(s->row));
	json_object_set_new(data, "weakened", weaken_words(s->plan.weaken));
	return data;
}

/* Without a header, this is the only way that the user learns of a boundary that is not there. */
static void mention_gaps(struct session *s)
{
	static const char *const cells[] = { "filesystem", "network", "privilege" };

	for (size_t i = 0; i < COUNT(cells); i++) {
		const json_t *cell = json_object_get(sandbox_measured(s->box), cells[i]);
		const char *evidence = js_str(cell, "evidence", "");

		if (js_bool(cell, "weak") && (s->plan.weaken || js_is(cell, "verdict", "exposed")))
			session_notice(s, "weakened: %s is %s (%.*s)", cells[i],
				       js_str(cell, "verdict", ""), (int)strcspn(evidence, ";"),
				       evidence);
	}
}

static int start(struct session *s, UNUSED struct err *e)
{
	journal_add(s, "isolation", describe_isolation(s));
	mention_gaps(s);
	control_changed(s, "isolation");
	control_changed(s, "usage");
	return 0;
}

static const struct topic topics[] = {
	{ .name = "isolation", .describe = describe_isolation },
	{ .name = "usage", .describe = usage_describe },
	{ .name = "activity", .describe = usage_describe_activity },
	{ 0 },
};

const struct module isolation_module = {
	.name = "isolation",
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.close = usage_close,
};
