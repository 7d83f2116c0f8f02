/* The rows that runc or crun starts: as the host's root, or as root of a user namespace. */
#include <string.h>

#include "backends/linux/cgroup.h"
#include "backends/linux/syscall_filter.h"
#include "backends/rows/oci/oci_jail.h"
#include "backends/rows/oci/spec.h"
#include "backends/sandbox/freezer.h"
#include "backends/sandbox/guest_channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

static char *find_engine(const struct launch *plan, struct err *e)
{
	char *engine = launch_find_program(plan, "runc");

	if (engine || (engine = launch_find_program(plan, "crun")))
		return engine;
	err_set(e, 0, "neither runc nor crun is installed");
	err_install(e, "runc");
	return NULL;
}

static int need_root(struct err *e)
{
	if (geteuid() == 0)
		return 0;
	return err_set(e, 0, "it runs its engine as root; use sudo, or --row rootless");
}

static int container_available(const struct launch *plan, struct err *e)
{
	AUTO_FREE char *engine = find_engine(plan, e);

	return engine ? need_root(e) : -1;
}

static int rootless_available(const struct launch *plan, struct err *e)
{
	AUTO_FREE char *engine = find_engine(plan, e);

	return engine ? namespaces_available(e) : -1;
}

static int set_up(const struct sandbox *box, UNUSED const struct tree *tree, struct err *e)
{
	bool reaper = box->plan->weaken & WEAKEN_HOST_PID;
	AUTO_JSON json_t *spec = spec_new(box->plan, OCI_JAIL_ROOTFS, reaper ? "reaper" : "socket");

	if (box->plan->weaken & WEAKEN_NESTING)
		spec_allow_nesting(spec);
	return spec_write(spec, OCI_JAIL_BUNDLE, e);
}

/* Detached, the engine hands its own standard descriptors to the init, and ends. */
static int run_engine(struct sandbox *box, struct oci_jail *jail, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	struct oci_jail_job job = { .stdio = { theirs, theirs } };

	strv_add(&job.argv, strcmp(paths_last(jail->engine), "crun") == 0
				    ? "--cgroup-manager=disabled"
				    : "--rootless=true");
	strv_split(&job.argv,
		   "run --detach --no-new-keyring --bundle " OCI_JAIL_BUNDLE
		   " --pid-file " OCI_JAIL_PID_FILE " bellglass",
		   " ");
	if (oci_jail_run(box, jail, &job, e) < 0)
		return -1;
	box->pid = oci_jail_started(jail, e);
	if (box->pid < 0)
		return sandbox_quote_log(box, e);
	/* Only now, so that the engine's own threads do not count against the limits. */
	if (cgroup_add(box->cgroup, box->pid, e) < 0)
		return -1;
	guest_channel_attach(box, fd_take(&ours), -1);
	return 0;
}

static unsigned allowed_calls(const struct launch *plan)
{
	if (plan->weaken & WEAKEN_NESTING)
		return SYSCALL_FILTER_CONTAINERS;
	if (plan->weaken & WEAKEN_PRIVILEGED)
		return SYSCALL_FILTER_NESTING | SYSCALL_FILTER_RARE;
	return plan->image && !launch_writes_unguarded(plan) ? SYSCALL_FILTER_SETID : 0;
}

static int start(struct sandbox *box, struct err *e)
{
	bool rootless = box->row == &backend_rootless;

	if (!rootless && need_root(e) < 0)
		return -1;
	struct oci_jail *jail = box->state = xcalloc(1, sizeof *jail);

	*jail = (struct oci_jail){
		.engine = find_engine(box->plan, e),
		.who = identity_choose(backend_account(box->row)),
		.user_namespace = rootless,
		.layered = true,
		.network = capture_mode_for(box->plan, CAPTURE_LOCAL),
		.set_up = set_up,
		.lifeline = -1,
	};
	if (!rootless)
		identity_keep_root(&jail->who);
	else if (box->plan->image)
		oci_jail_map_others(box, jail);
	if (!jail->engine || oci_jail_open(box, jail, e) < 0 ||
	    identity_check_nesting(&jail->who, box->plan, e) < 0 ||
	    syscall_filter_confining(allowed_calls(box->plan), 0, &box->filter, e) < 0 ||
	    namespaces_finish(box, &jail->holder, e) < 0)
		return -1;
	/* tar takes root for someone who can give files away, and here there is no other id. */
	if (rootless && !box->plan->image && !strv_getenv(&box->env, "TAR_OPTIONS"))
		strv_setenv(&box->env, "TAR_OPTIONS", "--no-same-owner");
	box->engine = xstrdup(paths_last(jail->engine));
	box->watched = true;
	box->who = jail->who;
	return run_engine(box, jail, e);
}

static void stop(struct sandbox *box)
{
	if (box->state)
		oci_jail_close(box->state);
	free(box->state);
}

enum {
	WEAKENS = WEAKEN_HOST_NETWORK | WEAKEN_HOME | WEAKEN_DOCKER_SOCKET | WEAKEN_HOST_PID |
		  WEAKEN_PRIVILEGED
};

const struct backend_ops backend_container = {
	.name = "container",
	.cgroup_limits = LIMIT_PIDS, /* The host's root is exempt from RLIMIT_NPROC. */
	.summary = "runc or crun, as root",
	.contains = true,
	.root_inside = true,
	.takes_image = true,
	.keeps_layer = true,
	.weakens = WEAKENS,
	.available = container_available,
	.start = start,
	.stop = stop,
	.freeze = freezer_freeze,
	.thaw = freezer_thaw,
};

const struct backend_ops backend_rootless = {
	.name = "rootless",
	.summary = "runc or crun in a user namespace",
	.contains = true,
	.root_inside = true,
	.takes_image = true,
	.keeps_layer = true,
	.weakens = WEAKENS | WEAKEN_NESTING,
	.available = rootless_available,
	.start = start,
	.stop = stop,
	.freeze = freezer_freeze,
	.thaw = freezer_thaw,
};
