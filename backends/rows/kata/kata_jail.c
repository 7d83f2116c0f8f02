/* The namespaces in which a session's own containerd runs Kata. */
#include <fcntl.h>
#include <linux/filter.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "backends/linux/syscall_filter.h"
#include "backends/net/netlink.h"
#include "backends/rows/kata/kata.h"
#include "backends/rows/oci/spec.h"
#include "backends/rows/vm/boot/disk.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"

#define ROOTFS KATA_DIR "/rootfs"
#define NETWORK KATA_DIR "/network"
#define OWN_NETWORK "/proc/self/ns/net"

static int put(const char *path, const char *text, size_t size, mode_t mode, struct err *e)
{
	if (file_replace(AT_FDCWD, path, text, size, false, e) < 0)
		return -1;
	return chmod(path, mode) < 0 ? err_set(e, errno, "write %s", path) : 0;
}

/*
 * For an unprivileged hypervisor Kata runs useradd, and gives that user the group of /dev/kvm. The
 * account goes into a layer over /etc, with an id that nothing else uses, and the node is a copy.
 */
static int make_room_for_user(const struct kata *k, struct err *e)
{
	AUTO_FREE char *ids = xasprintf(
		"UID_MIN %1$u\nUID_MAX %1$u\nGID_MIN %1$u\nGID_MAX %1$u\n"
		"USERGROUPS_ENAB yes\nLASTLOG_UID_MAX 1\nSUB_UID_COUNT 0\nSUB_GID_COUNT 0\n",
		k->who.host.uid);
	struct stat kvm;

	if (mkdir(KATA_DIR "/work", 0755) < 0 || mkdir("/run/user", 0755) < 0 ||
	    mount("overlay", "/etc", "overlay", 0,
		  "lowerdir=/etc,upperdir=" KATA_DIR "/etc,workdir=" KATA_DIR "/work") < 0 ||
	    (mount("tmpfs", "/var/log", "tmpfs", 0, "mode=0755") < 0 && errno != ENOENT))
		return err_set(e, errno, "put a layer over /etc");
	if (stat("/dev/kvm", &kvm) == 0 &&
	    (mknod(KATA_DIR "/kvm", S_IFCHR, kvm.st_rdev) < 0 || chmod(KATA_DIR "/kvm", 0660) < 0 ||
	     chown(KATA_DIR "/kvm", 0, k->who.host.gid) < 0 ||
	     mount(KATA_DIR "/kvm", "/dev/kvm", NULL, MS_BIND, NULL) < 0))
		return err_set(e, errno, "give the hypervisor /dev/kvm");
	return put("/etc/login.defs", ids, strlen(ids), 0644, e);
}

/*
 * Kata's virtiofsd is root. The filter keeps it from making setuid files and devices for the guest.
 *
 * The Rust shim waits just a second for the socket, to give it to the hypervisor's user. So it gets
 * a stand-in at once, and the socket that replaces this is open to that user's group.
 */
static int wrap_virtiofsd(const struct kata *k, struct err *e)
{
	AUTO_BUF struct buf filter = { 0 }, script = { 0 };

	buf_puts(&script, "#!/bin/sh\nif [ \"$1\" = --socket-path ]; then : >\"$2\"\n"
			  "set -- \"$@\" --socket-group \"$(stat -c %G .)\"; fi\n");
	buf_puts(&script, "exec " ROOTFS SPEC_INIT " filtered " KATA_DIR "/filter ");
	text_quote(&script, k->config.virtiofsd);
	buf_puts(&script, " \"$@\"\n");
	if (syscall_filter_confining(SYSCALL_FILTER_NESTING | SYSCALL_FILTER_RARE, 0, &filter, e) <
		    0 ||
	    put(KATA_DIR "/filter", filter.data, filter.len, 0644, e) < 0)
		return -1;
	return put(KATA_FILTERED, script.data, script.len, 0755, e);
}

/* The Go shim will not start without a system log. This one drops all: ctr reports what matters. */
static int make_syslog(const struct kata *k, struct err *e)
{
	struct sockaddr_un at = { .sun_family = AF_UNIX, .sun_path = "/run/log" };
	struct sock_fprog drop = { 1, &(struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0) };

	if (setsockopt(k->syslog, SOL_SOCKET, SO_ATTACH_FILTER, &drop, sizeof drop) < 0 ||
	    bind(k->syslog, (struct sockaddr *)&at, sizeof at) < 0)
		return err_set(e, errno, "make a system log for Kata");
	return 0;
}

/* Kata moves the addresses of this namespace's interface into its guest. */
static int make_network(const struct launch *plan, struct err *e)
{
	AUTO_FD int gate = open(OWN_NETWORK, O_RDONLY | O_CLOEXEC);

	if (gate < 0 || unshare(CLONE_NEWNET) < 0 || mknod(NETWORK, S_IFREG | 0600, 0) < 0 ||
	    mount(OWN_NETWORK, NETWORK, NULL, MS_BIND, NULL) < 0)
		return err_set(e, errno, "make the guest's network namespace");
	if (plan->network &&
	    (netlink_veth("eth0", "gate", gate, e) < 0 || capture_join("eth0", e) < 0))
		return -1;
	if (setns(gate, CLONE_NEWNET) < 0)
		return err_set(e, errno, "return to the gate's network namespace");
	return plan->network ? capture_face("gate", e) : 0;
}

/* The container starts with the init and nothing else: see kata_files.c. */
static int write_bundle(const struct kata *k, struct err *e)
{
	const struct launch *plan = k->box->plan;
	AUTO_JSON json_t *spec = spec_new(plan, ROOTFS, "stream");
	json_t *linux_part = json_object_get(spec, "linux");

	if (file_make_dirs(AT_FDCWD, ROOTFS SPEC_PROGRAMS, 0755, e) < 0)
		return -1;
	AUTO_FD int init = disk_copy(AT_FDCWD, k->init, AT_FDCWD, ROOTFS SPEC_INIT, e);

	if (init < 0 || fchmod(init, 0755) < 0)
		return -1;
	spec_add_namespace(spec, "network", NETWORK);
	json_object_set_new(linux_part, "cgroupsPath", json_sprintf("/%s", k->id));
	/* The shim crashes on a bundle that lacks this. */
	json_object_set_new(linux_part, "resources", json_object());
	return spec_write(spec, KATA_DIR, e);
}

static int write_containerd_config(const struct kata *k, struct err *e)
{
	static const char config[] = "version = 2\nroot = \"" KATA_DIR "/root\"\n"
				     "disabled_plugins = [\"io.containerd.grpc.v1.cri\", "
				     "\"io.containerd.internal.v1.opt\"]\n";

	if (mkdir(KATA_DIR "/bin", 0755) < 0 ||
	    symlink(k->shim, KATA_DIR "/bin/containerd-shim-kata-v2") < 0)
		return err_set(e, errno, "link %s", k->shim);
	return put(KATA_DIR "/containerd.toml", config, sizeof config - 1, 0644, e);
}

int kata_set_up(void *kata, struct err *e)
{
	const struct kata *k = kata;

	umask(022);
	if (mount("tmpfs", "/run", "tmpfs", MS_NOSUID, "mode=0755") < 0 ||
	    mkdir(KATA_DIR, 0755) < 0)
		return err_set(e, errno, "mount a tmpfs on /run");
	if (tree_mount_proc("/proc", e) < 0 || kata_config_write(k, e) < 0 ||
	    kata_config_link(k->runtime, KATA_DIR "/etc", e) < 0 || make_room_for_user(k, e) < 0 ||
	    make_syslog(k, e) < 0 || wrap_virtiofsd(k, e) < 0 ||
	    make_network(k->box->plan, e) < 0 || write_bundle(k, e) < 0)
		return -1;
	return write_containerd_config(k, e);
}
