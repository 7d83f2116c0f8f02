#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backends/net/netlink.h"
#include "backends/rows/oci/gvisor.h"
#include "backends/rows/oci/spec.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

#define NETSTACK OCI_JAIL_DIR "/netstack"
#define OWN_FILES "/run/bellglass"
#define OWN_NETWORK "/proc/self/ns/net"

static bool is_socket(const struct tree_mount *p)
{
	struct stat st;

	return fstat(p->fd, &st) == 0 && S_ISSOCK(st.st_mode);
}

/* runsc opens each mount point, which a socket cannot be, so one is moved off its own. */
static int add_bind(json_t *spec, const struct tree_mount *p, struct err *e)
{
	AUTO_FREE char *staged = xasprintf(OCI_JAIL_ROOTFS "%s", p->target);
	AUTO_FREE char *aside = xasprintf(OCI_JAIL_DIR "/socket-%zu", p->order);
	bool moves = is_socket(p);

	if (moves &&
	    (mknod(aside, S_IFREG | 0600, 0) < 0 || mount(staged, aside, NULL, MS_BIND, NULL) < 0 ||
	     umount2(staged, MNT_DETACH) < 0))
		return err_set(e, errno, "show the socket %s", p->target);
	/* So that a path which is shown later reaches the gofer, whose mounts are a copy of these.
	 */
	if (!moves && mount(NULL, staged, NULL, MS_SHARED | MS_REC, NULL) < 0)
		return err_set(e, errno, "share the mount %s", p->target);
	spec_add_mount(spec, "bind", moves ? aside : staged, p->target, "rbind");
	return 0;
}

static bool is_own_file(const struct tree_mount *p)
{
	return p->kind == TREE_RO && paths_within(p->target, OWN_FILES) && !is_socket(p);
}

/*
 * Each gofer mount adds milliseconds to a start and to a restore, so bellglass's own files share
 * one. The sockets that the guest init binds there are the Sentry's, and need no write.
 */
static int add_own_files(json_t *spec, struct err *e)
{
	static const char staged[] = OCI_JAIL_ROOTFS OWN_FILES;
	struct mount_attr sealed = { .attr_set = MOUNT_ATTR_RDONLY };

	if (mount(staged, staged, NULL, MS_BIND | MS_REC, NULL) < 0 ||
	    mount_setattr(AT_FDCWD, staged, 0, &sealed, sizeof sealed) < 0)
		return err_set(e, errno, "mount " OWN_FILES);
	spec_add_mount(spec, "bind", staged, OWN_FILES, "rbind");
	return 0;
}

/* A restored Sentry looks for a path that was shown while it ran where it found it then. */
static int put_aside(const struct tree_mount *p, struct err *e)
{
	AUTO_FREE char *staged = xasprintf(OCI_JAIL_ROOTFS "%s", p->target);
	AUTO_FREE char *aside = xasprintf(GVISOR_SHOWN "%s", p->target);
	AUTO_FREE char *parent = paths_parent(aside);
	struct stat st;

	if (fstat(p->fd, &st) < 0)
		return err_set(e, errno, "show %s", p->target);
	if (file_make_dirs(AT_FDCWD, S_ISDIR(st.st_mode) ? aside : parent, 0755, e) < 0)
		return -1;
	if ((!S_ISDIR(st.st_mode) && mknod(aside, S_IFREG | 0644, 0) < 0) ||
	    mount(staged, aside, NULL, MS_BIND | MS_REC, NULL) < 0)
		return err_set(e, errno, "show %s", p->target);
	return 0;
}

static int make_aside(struct err *e)
{
	return file_make_dirs(AT_FDCWD, GVISOR_SHOWN, 0755, e) < 0 ? -1
								   : tree_new_root(GVISOR_SHOWN, e);
}

/* It is served with bellglass's own files. */
static int share_aside(int aside, struct err *e)
{
	if (mount(NULL, GVISOR_SHOWN, NULL, MS_SHARED, NULL) < 0)
		return err_set(e, errno, "share the mount " GUEST_SHOWN);
	return tree_mount_seal(aside, e);
}

/*
 * The root is one gofer mount, cached and under a layer in the Sentry's memory. What must be
 * written through, or may change on the host, needs a mount of its own. That mount's gofer then
 * serves all that is mounted below it on the host, guards included.
 */
static int add_mounts(json_t *spec, const struct tree *tree, const struct strv *bound,
		      struct err *e)
{
	AUTO_FD int aside = make_aside(e);

	if (aside < 0)
		return -1;
	for (const struct tree_mount *p = tree->items; p < tree->items + tree->count; p++) {
		const struct tree_mount *holder = tree_mount_holder(tree, p->target);
		bool served = holder && holder->role != ROLE_SYSTEM && holder->kind != TREE_TMPFS &&
			      holder->kind != TREE_LAYER;
		bool masked_below = p->kind == TREE_HIDE && !(holder && holder->kind == TREE_TMPFS);

		if (!p->placed || p->role == ROLE_SYSTEM || p->kind == TREE_LAYER || served ||
		    masked_below || is_own_file(p))
			continue;
		if (p->kind == TREE_TMPFS)
			spec_add_tmpfs(spec, p->target, tree->tmpfs_size);
		else if ((strv_has(bound, p->target) ? put_aside(p, e) : add_bind(spec, p, e)) < 0)
			return -1;
	}
	return share_aside(aside, e) < 0 ? -1 : add_own_files(spec, e);
}

/*
 * runsc takes a namespace that has /proc/sys/net/core/rmem_default for the host's, and refuses it;
 * recent kernels have that file in all. The kernel mounts a new /proc only while a whole one is in
 * sight, hence the second.
 */
static int avoid_false_alarm(struct err *e)
{
	if (file_make_dirs(AT_FDCWD, OCI_JAIL_DIR "/proc", 0755, e) < 0 ||
	    tree_mount_proc(OCI_JAIL_DIR "/proc", e) < 0)
		return -1;
	AUTO_FD int cover = tree_new_root("/proc/sys/net/core", e);

	return cover < 0 ? -1 : 0;
}

static int make_network(struct err *e)
{
	AUTO_FD int gate = open(OWN_NETWORK, O_RDONLY | O_CLOEXEC);

	if (gate < 0 || unshare(CLONE_NEWNET) < 0 || mknod(NETSTACK, S_IFREG | 0600, 0) < 0 ||
	    mount(OWN_NETWORK, NETSTACK, NULL, MS_BIND, NULL) < 0)
		return err_set(e, errno, "make netstack's network namespace");
	if (avoid_false_alarm(e) < 0)
		return -1;
	if (netlink_veth("eth0", "gate", gate, e) < 0)
		return err_hint(e, "the kernel needs the module veth");
	if (setns(gate, CLONE_NEWNET) < 0)
		return err_set(e, errno, "return to the gate's network namespace");
	return capture_face("gate", e);
}

int gvisor_set_up(const struct sandbox *box, const struct tree *tree, struct err *e)
{
	AUTO_JSON json_t *spec = spec_new(box->plan, OCI_JAIL_ROOTFS, "stream");

	if (add_mounts(spec, tree, &box->bound, e) < 0)
		return -1;
	spec_allow_nesting(spec);
	if (box->plan->limits.pids)
		spec_limit_processes(spec, box->plan->limits.pids);
	else
		spec_allow_containers(spec);
	if (capture_mode_for(box->plan, CAPTURE_GUEST) == CAPTURE_GUEST) {
		if (make_network(e) < 0)
			return -1;
		spec_add_namespace(spec, "network", NETSTACK);
	}
	return spec_write(spec, OCI_JAIL_BUNDLE, e);
}

int gvisor_address(struct err *e)
{
	AUTO_FD int gate = open("/proc/1/ns/net", O_RDONLY | O_CLOEXEC);
	AUTO_FD int netstack = open(NETSTACK, O_RDONLY | O_CLOEXEC);

	if (gate < 0 || netstack < 0 || setns(netstack, CLONE_NEWNET) < 0)
		return err_set(e, errno, "enter netstack's network namespace");
	if (capture_join("eth0", e) < 0)
		return -1;
	return setns(gate, CLONE_NEWNET) < 0 ? err_set(e, errno, "leave netstack's namespace") : 0;
}
