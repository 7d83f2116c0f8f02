/* The parts of a session, in the order that they start. */
#include "base/mem.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/isolation/isolation.h"
#include "session/supervisor/modules/ports/ports.h"
#include "session/supervisor/session.h"

static const struct part *const parts[] = {
	&life_part,   /* The record, and stopping. */
	&weaken_part, /* --weaken, which the plan has to know of. */
	&setup_part,  /* Plans the files and variables, which later parts add to. */
	&isolation_part,  &machine_part, /* The row, its limits, and what the probe measured. */
	&workspace_part,                 /* Checkpoints and diffs. */
	&egress_part,                    /* The gate, rules, requests and secrets. */
	&ports_part,                     /* Loopback ports, in and out. */
	&home_part,       /* Seeds the private home with the placeholders that egress has made. */
	&host_part,       /* Host commands. */
	&masks_part,      /* What is masked, and revealing it. */
	&holds_part,      /* Requests for the writes that are held. */
	&guard_part,      /* Puts the guard in front of the workspace, once the plan is whole. */
	&screen_part,     /* The terminals. */
	&tasks_part,      /* The agent, and each exec. */
	&unattended_part, /* --timeout and --notify. */
};

const struct part *session_part_at(size_t index)
{
	return index < COUNT(parts) ? parts[index] : NULL;
}

struct settings *session_settings(void)
{
	const struct setting_spec *tables[COUNT(parts) + 2] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < COUNT(parts); i++)
		if (parts[i]->settings)
			tables[count++] = parts[i]->settings;
	tables[count] = ui_settings;
	return settings_new(tables);
}
