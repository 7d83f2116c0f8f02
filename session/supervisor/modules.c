/* The modules of a session, in the order that they start. */
#include "session/supervisor/supervisor.h"

extern const struct module weaken_module, agent_module, isolation_module, vm_module,
	checkpoints_module, approvals_module, broker_module, sshagent_module, egress_module,
	ports_module, home_module, hostexec_module, masks_module, holds_module, guard_module,
	terminals_module, tasks_module, unattended_module, nesting_module;
extern const struct module waking_module, hibernation_module;
extern const struct module shown_paths_module, refusals_module, git_module, review_module;
extern const struct module status_module, check_module, pod_module;

const struct module *const supervisor_modules[] = {
	&session_module,   /* The record, and stopping. */
	&waking_module,    /* Takes up an earlier run. */
	&weaken_module,    /* --weaken, which the plan has to know of. */
	&agent_module,     /* Plans the files and variables, which later modules add to. */
	&isolation_module, /* The row, its limits, and what the probe measured. */
	&nesting_module,   /* Sandboxes and containers of the agent's own. */
	&vm_module,        /* The options of the rows with a guest kernel. */
	&status_module,    /* What the board shows. Its last count precedes the last checkpoint. */
	&check_module,     /* --check. */
	&checkpoints_module, /* Checkpoints and diffs. */
	&git_module,         /* The branch, git's index and commits. */
	&approvals_module,   /* Grants, and requests to the user. */
	&shown_paths_module, /* Adds the paths that the user has granted to the plan. */
	&broker_module,      /* Takes keys out of the environment, before any user's tool runs. */
	&sshagent_module,    /* --ssh-agent. */
	&egress_module,      /* The gate, and the answers to its questions. */
	&pod_module,         /* The options of a pod, once the broker has moved base URLs. */
	&ports_module,       /* Loopback ports, in and out. */
	&home_module,        /* Seeds the private home with the placeholders of the broker. */
	&hostexec_module,    /* Host commands. */
	&masks_module,       /* What is masked, and revealing it. */
	&holds_module,       /* Requests for the writes that are held. */
	&guard_module,       /* Puts the guard in front of the workspace, once the plan is whole. */
	&terminals_module,   /* The terminals, and the screen process that emulates them. */
	&review_module,      /* Messages to the agent, and review comments. */
	&refusals_module,    /* Names the hidden paths and refused calls that programs want. */
	&tasks_module,       /* The agent's command, and each exec. */
	&unattended_module,  /* --timeout and --notify. */
	&hibernation_module, /* Saves the memory and ends, when asked or when idle. */
	NULL,
};
