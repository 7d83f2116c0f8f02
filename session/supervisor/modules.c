/* The modules of a session, in the order that they start. */
#include "session/supervisor/supervisor.h"

extern const struct module weaken_module, setup_module, isolation_module, machine_module,
	workspace_module, approvals_module, broker_module, sshagent_module, egress_module,
	ports_module, home_module, host_module, masks_module, holds_module, guard_module,
	screen_module, tasks_module, unattended_module;

const struct module *const supervisor_modules[] = {
	&session_module, /* The record, and stopping. */
	&weaken_module,  /* --weaken, which the plan has to know of. */
	&setup_module,   /* Plans the files and variables, which later modules add to. */
	&isolation_module,
	&machine_module,   /* The row, its limits, and what the probe measured. */
	&workspace_module, /* Checkpoints and diffs. */
	&approvals_module, /* Grants, and requests to the user. */
	&broker_module, /* Takes keys out of the environment, before any tool of the user's is run.
			 */
	&sshagent_module,   /* --ssh-agent. */
	&egress_module,     /* The gate, and the answers to its questions. */
	&ports_module,      /* Loopback ports, in and out. */
	&home_module,       /* Seeds the private home with the placeholders of the broker. */
	&host_module,       /* Host commands. */
	&masks_module,      /* What is masked, and revealing it. */
	&holds_module,      /* Requests for the writes that are held. */
	&guard_module,      /* Puts the guard in front of the workspace, once the plan is whole. */
	&screen_module,     /* The terminals. */
	&tasks_module,      /* The agent, and each exec. */
	&unattended_module, /* --timeout and --notify. */
	NULL,
};
