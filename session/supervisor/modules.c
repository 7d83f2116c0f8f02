/* The modules of a session, in the order that they start. */
#include "base/mem.h"
#include "session/supervisor/core/session.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/isolation/isolation.h"
#include "session/supervisor/modules/ports/ports.h"

static const struct module *const modules[] = {
	&life_module,   /* The record, and stopping. */
	&weaken_module, /* --weaken, which the plan has to know of. */
	&setup_module,  /* Plans the files and variables, which later modules add to. */
	&isolation_module,  &machine_module, /* The row, its limits, and what the probe measured. */
	&workspace_module,                   /* Checkpoints and diffs. */
	&egress_module,                      /* The gate, rules, requests and secrets. */
	&ports_module,                       /* Loopback ports, in and out. */
	&home_module,       /* Seeds the private home with the placeholders that egress has made. */
	&host_module,       /* Host commands. */
	&masks_module,      /* What is masked, and revealing it. */
	&holds_module,      /* Requests for the writes that are held. */
	&guard_module,      /* Puts the guard in front of the workspace, once the plan is whole. */
	&screen_module,     /* The terminals. */
	&tasks_module,      /* The agent, and each exec. */
	&unattended_module, /* --timeout and --notify. */
};

const struct module *session_module_at(size_t index)
{
	return index < COUNT(modules) ? modules[index] : NULL;
}

struct settings *session_settings(void)
{
	const struct setting_spec *tables[COUNT(modules) + 2] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < COUNT(modules); i++)
		if (modules[i]->settings)
			tables[count++] = modules[i]->settings;
	tables[count] = ui_settings;
	return settings_new(tables);
}
