/* The session's choice of row, and what was measured of it. */
#include <string.h>

#include "base/mem.h"
#include "session/control.h"
#include "session/journal.h"

static int check_row(const char *name, struct err *e)
{
	return backend_find(name, e) ? 0 : -1;
}

static const struct setting_spec settings[] = {
	{ .key = "sandbox.row", .option = "row", .value = "ROW", .fallback = "confined",
	  .help = "The kind of sandbox", .check = check_row },
	{ .key = "sandbox.network", .option = "network", .value = "gated|none", .fallback = "gated",
	  .help = "With none, there is no network path at all" },
	{ 0 },
};

static json_t *describe_isolation(struct session *s)
{
	json_t *data = s->box ? json_copy(sandbox_measured(s->box)) : json_object();

	js_set_text(data, "row", backend_name(s->row));
	return data;
}

static int prepare(struct session *s, UNUSED struct err *e)
{
	s->plan.network = strcmp(settings_text(s->settings, "sandbox.network"), "none") != 0;
	return 0;
}

static int start(struct session *s, UNUSED struct err *e)
{
	journal_add(s, "isolation", describe_isolation(s));
	control_changed(s, "isolation");
	return 0;
}

static const struct topic topics[] = {
	{ .name = "isolation", .describe = describe_isolation },
	{ 0 },
};

const struct part isolation_part = {
	.name = "isolation",
	.settings = settings,
	.topics = topics,
	.prepare = prepare,
	.start = start,
};
