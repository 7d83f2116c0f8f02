/* The built-in row: namespaces, Landlock and seccomp around chosen host paths. */
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/linux/mount_tree.h"
#include "backends/linux/syscall_filter.h"
#include "backends/sandbox/freezer.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/namespaces.h"
#include "backends/sandbox/watch.h"
#include "base/coroutine.h"
#include "base/fd.h"
#include "base/landlock.h"
#include "base/mem.h"

static int confined_available(UNUSED const struct launch *plan, struct err *e)
{
	AUTO_FD int ruleset = landlock_begin(e);

	return ruleset < 0 ? -1 : namespaces_available(e);
}

/* A socket that was named, or a directory that was given with --rw. */
static bool lets_sockets_in(const struct tree_mount *p)
{
	struct stat st;

	if (p->kind == TREE_RW && p->role == ROLE_USER)
		return true;
	return (p->kind == TREE_RO || p->kind == TREE_RW) && fstat(p->fd, &st) == 0 &&
	       S_ISSOCK(st.st_mode);
}

/* The mounts again, in a second mechanism. It also shuts what /proc/PID/fd could lead to. */
static int lock(const struct tree *tree, int root, int init, struct err *e)
{
	AUTO_FD int ruleset = landlock_begin(e);

	if (ruleset < 0 || landlock_allow_fd(ruleset, root, LANDLOCK_RUN, e) < 0 ||
	    landlock_allow_fd(ruleset, init, LANDLOCK_RUN, e) < 0)
		return -1;
	for (const struct tree_mount *p = tree->items; p < tree->items + tree->count; p++) {
		bool writable = p->kind != TREE_RO && p->kind != TREE_HIDE && p->kind != TREE_SEAL;

		if (p->placed && writable &&
		    landlock_allow_fd(ruleset, p->fd, LANDLOCK_WRITE, e) < 0)
			return -1;
		if (p->placed && lets_sockets_in(p) &&
		    landlock_allow_fd(ruleset, p->fd, LANDLOCK_CONNECT, e) < 0)
			return -1;
	}
	return landlock_enforce(ruleset, e);
}

static int move_in(struct tree *tree, struct err *e)
{
	if (tree_open(tree, e) < 0)
		return -1;
	AUTO_FD int spare = tree->layers ? tree_new_root(tree->layers, e) : -1;
	AUTO_FD int root = tree->layers && spare < 0 ? -1 : tree_new_root("/", e);

	if (root < 0 || tree_build(tree, root, e) < 0 ||
	    (!tree->layers && tree_mount_seal(root, e) < 0) || tree_pivot(root, e) < 0)
		return -1;
	return fd_take(&root);
}

static int enter(void *tree, int init, struct err *e)
{
	AUTO_FD int root = move_in(tree, e);

	/* Neither git nor a package manager can work where no file may change its directory. */
	if (root < 0 || (!landlock_bars_moves() && lock(tree, root, init, e) < 0))
		return -1;
	return identity_drop_capabilities(e);
}

/* Landlock would forbid every mount, in any namespace. */
static int enter_for_nesting(void *tree, UNUSED int init, struct err *e)
{
	AUTO_FD int root = move_in(tree, e);

	return root < 0 || identity_descend(e) < 0 ? -1 : identity_drop_capabilities(e);
}

static int confined_start(struct sandbox *box, struct err *e)
{
	struct identity who = identity_choose(backend_account(box->row));
	bool host_pids = box->plan->weaken & WEAKEN_HOST_PID;
	bool nesting = box->plan->weaken & WEAKEN_NESTING;
	char *mode = host_pids ? "reaper" : box->row == &backend_test_slow ? "slow" : "socket";
	AUTO_TREE struct tree tree = { .layers = box->plan->image ? "/tmp" : NULL };
	AUTO_FD int ours = -1, theirs = -1;
	struct namespaces child;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket pair");
	tree_add_devices(&tree);
	/* Landlock refuses mq_open unless a rule names this filesystem. */
	tree_add(&tree, TREE_QUEUES, ROLE_SYSTEM, NULL, "/dev/mqueue");
	tree_add_processors(&tree);
	tree_add_proc(&tree, host_pids);
	if (!nesting)
		tree_seal_proc(&tree);
	tree_add_all(&tree, box->plan);
	tree_prepare(&tree, &who);
	if (identity_check_nesting(&who, box->plan, e) < 0)
		return -1;
	struct namespaces_spec spec = {
		.namespaces = CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP |
			      (host_pids ? 0 : CLONE_NEWPID),
		.who = &who,
		.network = capture_mode_for(box->plan, CAPTURE_LOCAL),
		.stdio = { theirs, theirs },
		.outlives = host_pids,
		.argv = (char *[]){ "bellglass-init", mode, NULL },
		.enter = nesting ? enter_for_nesting : enter,
		.arg = &tree,
	};
	int started = namespaces_start(box, &spec, &child, e);

	box->pid = child.pid;
	box->engine = nesting || landlock_bars_moves()
			      ? xstrdup("namespaces, seccomp")
			      : xasprintf("namespaces, Landlock %d, seccomp", landlock_abi());
	box->watched = true;
	box->who = who;
	if (started < 0)
		return -1;
	/* Compiled while the child mounts. */
	if (syscall_filter_confining(nesting ? SYSCALL_FILTER_CONTAINERS : 0, 0, &box->filter, e) ==
	    0)
		box->watch = watch_new(box, e);
	if (namespaces_finish(box, &child, e) < 0 || !box->watch)
		return -1;
	guest_channel_attach(box, fd_take(&ours), -1);
	return 0;
}

static void confined_stop(struct sandbox *box)
{
	sandbox_end_init(box, box->plan->weaken & WEAKEN_HOST_PID);
}

const struct backend_ops backend_confined = {
	.name = "confined",
	.summary = "namespaces, Landlock and seccomp; needs no root, daemon or image",
	.contains = true,
	.takes_image = true,
	.keeps_layer = true,
	.weakens = WEAKEN_HOST_NETWORK | WEAKEN_HOME | WEAKEN_DOCKER_SOCKET | WEAKEN_HOST_PID |
		   WEAKEN_NESTING,
	.available = confined_available,
	.start = confined_start,
	.stop = confined_stop,
	.freeze = freezer_freeze,
	.thaw = freezer_thaw,
};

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
	.start = confined_start,
	.stop = confined_stop,
	.freeze = slow_freeze,
	.thaw = slow_thaw,
	.settle = slow_settle,
};
