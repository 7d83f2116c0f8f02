#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/isolation/isolation.h"

static int check_row(const char *name, struct err *e)
{
	return backend_find(name, e) ? 0 : -1;
}

/* In thousandths; 0 if it is no such number. */
static int64_t parse_cpus(const char *text)
{
	size_t whole = strspn(text, "0123456789");
	const char *rest = text + whole + (text[whole] == '.');
	int64_t amount = whole && whole <= 4 ? strtol(text, NULL, 10) * 1000 : 0;

	if (whole > 4 || rest[strspn(rest, "0123456789")])
		return 0;
	for (int64_t scale = 100; *rest && scale; scale /= 10)
		amount += (*rest++ - '0') * scale;
	return amount;
}

static int check_cpus(const char *text, struct err *e)
{
	if (parse_cpus(text) >= 10)
		return 0;
	return err_set(e, 0, "'%.40s' is not a number of CPUs from 0.01 up, such as 2 or 0.5",
		       text);
}

static int check_size(const char *text, int64_t least, int64_t *out, struct err *e)
{
	if (units_size(text, out, e) < 0)
		return -1;
	if (*out < least)
		return err_set(e, 0, "%.40s is too little; give at least %s", text,
			       units_show_size(least).text);
	return 0;
}

static int check_memory(const char *text, struct err *e)
{
	return check_size(text, 8 << 20, &(int64_t){ 0 }, e);
}

static int check_pids(const char *text, struct err *e)
{
	return units_number(text, 2, 4 << 20, &(int64_t){ 0 }, e);
}

static int parse_rate(const char *text, int64_t *out, struct err *e)
{
	AUTO_FREE char *size = xstrndup(text, strlen(text) - (text_ends(text, "/s") ? 2 : 0));

	return check_size(size, 4 << 10, out, e);
}

static int check_rate(const char *text, struct err *e)
{
	return parse_rate(text, &(int64_t){ 0 }, e);
}

static const struct setting_spec settings[] = {
	{ "sandbox.row", "row", "ROW", "The kind of sandbox; `bellglass matrix` compares them",
	  .fallback = "confined", .check = check_row },
	{ "sandbox.network", "network", "gated|none", "With none, there is no network path at all",
	  .fallback = "gated" },
	{ "limit.memory", "memory", "SIZE", "Limit its memory", SETTING_SIZE,
	  .check = check_memory },
	{ "limit.cpus", "cpus", "N", "Limit it to this many CPUs' time, such as 0.5",
	  .check = check_cpus },
	{ "limit.pids", "pids", "N", "Limit its processes and threads", SETTING_NUMBER,
	  .check = check_pids },
	{ "limit.io", "io", "RATE", "Limit its bytes a second, each way, on the workspace's disk",
	  .check = check_rate },
	{ 0 },
};

static int read_limits(const struct settings *from, struct limits *out, struct err *e)
{
	const char *cpus = settings_text(from, "limit.cpus"), *io = settings_text(from, "limit.io");

	out->memory = settings_number(from, "limit.memory");
	out->pids = settings_number(from, "limit.pids");
	out->millicores = cpus ? parse_cpus(cpus) : 0;
	return io ? parse_rate(io, &out->io, e) : 0;
}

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
	return read_limits(s->settings, &plan->limits, e);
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
	.settings = settings,
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.close = usage_close,
};
