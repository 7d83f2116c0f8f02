/* The built-in row: namespaces, Landlock and seccomp around chosen host paths. */
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "backends/linux/mount_tree.h"
#include "backends/linux/syscall_filter.h"
#include "backends/sandbox/freezer.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/namespaces.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/landlock.h"
#include "base/mem.h"
#include "base/paths.h"

struct entry {
	struct tree tree;
	int init; /* The guest init's program, which is not in the tree. */
	bool host_pids;
	char *mode; /* The init's argument. */
};

static int confined_available(UNUSED const struct launch *plan, struct err *e)
{
	AUTO_FD int ruleset = landlock_begin(e);

	return ruleset < 0 ? -1 : namespaces_available(e);
}

/* The mounts again, in a second mechanism. It also shuts what /proc/PID/fd could lead to. */
static int lock(const struct entry *entry, int root, struct err *e)
{
	AUTO_FD int ruleset = landlock_begin(e);
	const struct tree *tree = &entry->tree;

	if (ruleset < 0 || landlock_allow_fd(ruleset, root, LANDLOCK_RUN, e) < 0 ||
	    landlock_allow_fd(ruleset, entry->init, LANDLOCK_RUN, e) < 0)
		return -1;
	for (const struct tree_mount *p = tree->items; p < tree->items + tree->count; p++) {
		bool writable = p->kind != TREE_RO && p->kind != TREE_HIDE && p->kind != TREE_SEAL;

		if (p->placed && writable &&
		    landlock_allow_fd(ruleset, p->fd, LANDLOCK_WRITE, e) < 0)
			return -1;
	}
	return landlock_enforce(ruleset, e);
}

static int enter(void *arg, struct err *e)
{
	struct entry *entry = arg;
	char *argv[] = { "bellglass-init", entry->host_pids ? "reaper" : entry->mode, NULL };

	if (tree_open(&entry->tree, e) < 0)
		return -1;
	const char *layers = entry->tree.layers;
	AUTO_FD int spare = layers ? tree_new_root(layers, e) : -1;
	AUTO_FD int root = layers && spare < 0 ? -1 : tree_new_root("/", e);

	if (root < 0 || tree_build(&entry->tree, root, e) < 0 ||
	    (!layers && tree_mount_seal(root, e) < 0) || tree_pivot(root, e) < 0 ||
	    lock(entry, root, e) < 0 || identity_drop_capabilities(e) < 0)
		return -1;
	syscall(SYS_execveat, entry->init, "", argv, (char *[]){ NULL }, AT_EMPTY_PATH);
	return err_set(e, errno, "run bellglass-init");
}

static int enclose(struct sandbox *box, struct entry *entry, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;
	struct namespaces child;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	struct namespaces_spec spec = {
		.namespaces = CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP |
			      (entry->host_pids ? 0 : CLONE_NEWPID),
		.who = box->state,
		.network = capture_mode_for(box->plan, CAPTURE_LOCAL),
		.stdio = { theirs, theirs },
		.outlives = entry->host_pids,
		.enter = enter,
		.arg = entry,
	};
	int started = namespaces_start(box, &spec, &child, e);

	box->pid = child.pid;
	if (started < 0)
		return -1;
	/* Compiled while the child mounts. */
	int compiled = syscall_filter_confining(SYSCALL_FILTER_STRICT, 0, &box->filter, e);

	if (namespaces_finish(box, &child, e) < 0 || compiled < 0)
		return -1;
	guest_channel_attach(box, fd_take(&ours), -1);
	return 0;
}

static int start(struct sandbox *box, char *mode, struct err *e)
{
	struct identity who = identity_choose(backend_account(box->row));
	AUTO_FREE char *path = paths_program("bellglass-init", e);
	AUTO_FD int init = path ? open(path, O_PATH | O_CLOEXEC) : -1;
	struct entry entry = { .init = init,
			       .mode = mode,
			       .host_pids = box->plan->weaken & WEAKEN_HOST_PID };

	if (init < 0)
		return path ? err_set(e, errno, "open %s", path) : -1;
	tree_add_devices(&entry.tree);
	tree_add_proc(&entry.tree, entry.host_pids);
	tree_add_all(&entry.tree, box->plan);
	entry.tree.layers = box->plan->image ? "/tmp" : NULL;
	tree_prepare(&entry.tree, &who);
	box->state = xmemdup(&who, sizeof who);
	box->engine = xasprintf("namespaces, Landlock %d, seccomp", landlock_abi());
	box->watched = true;
	int result = enclose(box, &entry, e);

	tree_free(&entry.tree);
	return result;
}

static int confined_start(struct sandbox *box, struct err *e)
{
	return start(box, "socket", e);
}

static void confined_stop(struct sandbox *box)
{
	sandbox_end_init(box, box->plan->weaken & WEAKEN_HOST_PID);
	free(box->state);
}

const struct backend_ops backend_confined = {
	.name = "confined",
	.summary = "namespaces, Landlock and seccomp; needs no root, daemon or image",
	.contains = true,
	.takes_image = true,
	.weakens = WEAKEN_HOST_NETWORK | WEAKEN_HOME | WEAKEN_DOCKER_SOCKET | WEAKEN_HOST_PID,
	.available = confined_available,
	.start = confined_start,
	.stop = confined_stop,
	.freeze = freezer_freeze,
	.thaw = freezer_thaw,
};

static int slow_start(struct sandbox *box, struct err *e)
{
	return start(box, "slow", e);
}

static void slow_settle(UNUSED struct sandbox *box)
{
	coroutine_wait(-1, 0, GUEST_SLOW_MS);
}

static int slow_freeze(struct sandbox *box, struct err *e)
{
	coroutine_wait(-1, 0, GUEST_SLOW_MS);
	return freezer_freeze(box, e);
}

static void slow_thaw(struct sandbox *box)
{
	coroutine_wait(-1, 0, GUEST_SLOW_MS);
	freezer_thaw(box);
}

const struct backend_ops backend_test_slow = {
	.name = "test-slow",
	.summary = "confined, with every call to the guest or the engine 200 ms late",
	.contains = true,
	.available = confined_available,
	.start = slow_start,
	.stop = confined_stop,
	.freeze = slow_freeze,
	.thaw = slow_thaw,
	.settle = slow_settle,
};
