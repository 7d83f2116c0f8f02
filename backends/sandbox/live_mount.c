/* Showing more of the host to a sandbox that runs: in its own mounts, or in its engine's. */
#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "backends/linux/mount_tree.h"
#include "backends/sandbox/guest_channel.h"
#include "backends/sandbox/namespaces.h"
#include "backends/sandbox/private.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

struct showing {
	struct sandbox *box;
	struct tree tree;
	sandbox_done *done;
	void *arg;
};

bool sandbox_can_show(const struct sandbox *box)
{
	return box->served.root || (box->watched && box->row->contains);
}

static const char *root_of(const struct sandbox *box)
{
	return box->served.root ? box->served.root : "/";
}

static pid_t holder_of(const struct sandbox *box)
{
	return box->served.root ? box->served.pid : box->pid;
}

/* Another kernel has a root and a /tmp of its own, where a mount of the host's does not show. */
static bool needs_guest(const struct sandbox *box, const char *path)
{
	const struct mount *over = launch_mount_over(box->plan, path);

	return box->served.root &&
	       (!over || over->role == ROLE_SYSTEM || over->kind == MOUNT_TMPFS);
}

bool sandbox_has(const struct sandbox *box, const char *path)
{
	AUTO_FREE char *name = xasprintf("/proc/%d/root%s", holder_of(box), root_of(box));
	AUTO_FD int root = sandbox_can_show(box) ? open(name, O_PATH | O_CLOEXEC) : -1;
	AUTO_FD int fd = root < 0 ? -1 : tree_mount_reach(root, path);

	return root >= 0 && (fd >= 0 || errno != ENOENT);
}

/* Makes the mount point for `p`, at `below` in a directory that the agent cannot write. */
static int make_point(int top, const char *below, const struct tree_mount *p, struct err *e)
{
	AUTO_STRV struct strv names = { 0 };
	AUTO_FD int dir = fcntl(top, F_DUPFD_CLOEXEC, 3);
	struct stat st;

	if (fstat(p->fd, &st) < 0)
		return err_set(e, errno, "open %s", p->source);
	strv_split(&names, below, "/");
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FD int parent = dir;
		int made = i + 1 < names.count || S_ISDIR(st.st_mode)
				   ? mkdirat(parent, names.items[i], 0755)
				   : mknodat(parent, names.items[i], S_IFREG | 0644, 0);

		dir = made < 0 && errno != EEXIST
			      ? -1
			      : openat(parent, names.items[i], O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (dir < 0)
			return err_set(e, errno, "make a mount point at %s", p->target);
	}
	return 0;
}

/*
 * The root, and the directory around the workspace, are bellglass's own and read-only. A copy of
 * such a mount is made writable instead, so that the sandbox's never is.
 */
static int make_way(const struct sandbox *box, int root, const struct tree_mount *p,
		    const struct stat *meant, struct err *e)
{
	const struct mount *over =
		needs_guest(box, p->target) ? NULL : launch_mount_over(box->plan, p->target);
	struct mount_attr writable = { .attr_clr = MOUNT_ATTR_RDONLY };
	struct statvfs fs;

	if (over && (over->kind != MOUNT_RO || over->role != ROLE_SESSION))
		return 0;
	AUTO_FD int top = tree_mount_reach(root, over ? over->target : "/");
	struct stat found;

	if (top < 0 || fstatvfs(top, &fs) < 0 || fstat(top, &found) < 0)
		return err_set(e, errno, "find the way to %s", p->target);
	if (!(fs.f_flag & ST_RDONLY))
		return 0;
	/* The agent may have renamed a directory above it, and put another mount in its place. */
	if (over && (found.st_dev != meant->st_dev || found.st_ino != meant->st_ino))
		return err_set(e, 0, "%s has been moved", over->target);
	AUTO_FD int copy = open_tree(top, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);

	if (copy < 0 || mount_setattr(copy, "", AT_EMPTY_PATH, &writable, sizeof writable) < 0)
		return err_set(e, errno, "make a mount point at %s", p->target);
	return make_point(copy, p->target + (over ? strlen(over->target) : 0), p, e);
}

/* Each mount gets what hides parts of it out of the agent's sight, and so comes in whole. */
static int assemble(struct tree *tree, struct err *e)
{
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return err_set(e, errno, "make a mount namespace");
	AUTO_FD int stage = tree_open(tree, e) < 0 ? -1 : tree_new_root("/", e);

	if (stage < 0 || tree_build(tree, stage, e) < 0)
		return -1;
	for (struct tree_mount *p = tree->items; p < tree->items + tree->count; p++) {
		p->placed = false;
		if (p->kind != TREE_RO)
			continue;
		AUTO_FD int staged = p->fd;

		p->fd = open_tree(staged, "",
				  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH |
					  AT_RECURSIVE);
		if (p->fd < 0)
			return err_set(e, errno, "bind %s", p->source);
	}
	return 0;
}

/* The guest init may be in a user namespace below the one that owns its mounts. */
static int join_owner(int mounts, struct err *e)
{
	AUTO_FD int owner = ioctl(mounts, NS_GET_USERNS);
	struct stat theirs, ours;

	if (owner < 0 || fstat(owner, &theirs) < 0 || stat("/proc/self/ns/user", &ours) < 0 ||
	    (theirs.st_ino != ours.st_ino && setns(owner, CLONE_NEWUSER) < 0))
		return err_set(e, errno, "enter the sandbox's user namespace");
	return 0;
}

static int enter(struct showing *s, int mounts, const struct stat holders[], struct err *e)
{
	struct tree *tree = &s->tree;

	if (join_owner(mounts, e) < 0 || identity_assume(&s->box->who, e) < 0 ||
	    assemble(tree, e) < 0)
		return -1;
	if (setns(mounts, CLONE_NEWNS) < 0)
		return err_set(e, errno, "enter the sandbox's mounts");
	for (size_t i = 0; i < tree->count; i++) {
		struct tree_mount *p = &tree->items[i];
		bool aside = s->box->served.aside && needs_guest(s->box, p->target);
		AUTO_FD int root =
			open(aside ? s->box->served.aside : root_of(s->box), O_PATH | O_CLOEXEC);

		if (root < 0)
			return err_set(e, errno, "enter the sandbox's mounts");
		if (p->kind == TREE_RO && (make_way(s->box, root, p, &holders[i], e) < 0 ||
					   tree_mount_place(tree, p, root, e) < 0))
			return -1;
	}
	return 0;
}

static int mount_in_child(void *arg, struct err *e)
{
	struct showing *s = arg;
	struct identity who = s->box->who;
	struct tree *tree = &s->tree;
	AUTO_FREE char *name = xasprintf("/proc/%d/ns/mnt", holder_of(s->box));
	AUTO_FD int mounts = open(name, O_RDONLY | O_CLOEXEC);

	if (mounts < 0)
		return err_set(e, errno, "find the sandbox's mounts");
	umask(022);
	tree_prepare(tree, &who);
	struct stat *holders = xcalloc(tree->count, sizeof *holders);

	for (size_t i = 0; i < tree->count; i++) {
		const struct mount *over = launch_mount_over(s->box->plan, tree->items[i].target);

		if (over && over->role == ROLE_SESSION && over->source)
			stat(over->source, &holders[i]);
	}
	int result = enter(s, mounts, holders, e);

	free(holders);
	return result;
}

static int bind_in_guest(struct sandbox *box, const char *path, struct err *e)
{
	AUTO_MESSAGE struct guest_outcome *outcome =
		guest_channel_await(box, MESSAGE(guest_show, path, box->served.tag),
				    guest_outcome_layout, GUEST_CHANNEL_PATIENCE_MS, e);

	if (!outcome)
		return -1;
	if (outcome->error)
		return err_set(e, outcome->error, "mount %s inside", path);
	strv_add(&box->bound, path);
	return 0;
}

static int run(struct change *c, struct err *e)
{
	const struct tree *tree = &((struct showing *)c->arg)->tree;
	AUTO_FREE int *servers = xcalloc(tree->count + 1, sizeof *servers);

	for (size_t i = 0; i < tree->count; i++)
		servers[i] = tree->items[i].server;
	struct child_work work = { mount_in_child, c->arg, servers, tree->count,
				   GUEST_CHANNEL_PATIENCE_MS };

	if (namespaces_run(&work, e) < 0)
		return -1;
	for (const struct tree_mount *p = tree->items; p < tree->items + tree->count; p++)
		if (p->kind == TREE_RO && needs_guest(c->box, p->target) &&
		    bind_in_guest(c->box, p->target, e) < 0)
			return -1;
	return 0;
}

static void on_done(void *arg, const struct err *why)
{
	struct showing *s = arg;

	s->done(s->arg, why);
	tree_free(&s->tree);
	free(s);
}

void sandbox_show(struct sandbox *box, const struct launch *more, sandbox_done *done, void *arg)
{
	struct showing *s = xcalloc(1, sizeof *s);

	*s = (struct showing){ .box = box, .done = done, .arg = arg };
	tree_add_plan(&s->tree, more, 0);
	change_queue(box, &(struct change){ .run = run,
					    .done = on_done,
					    .arg = s,
					    .needs_thaw = box->served.root != NULL });
}
