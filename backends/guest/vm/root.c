/* The session's tree. The host enforces what may be written; these mounts only make it show. */
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/guest/vm/layer_archive.h"
#include "backends/guest/vm/vm_init.h"
#include "base/fd.h"
#include "base/mem.h"

#define AT_ROOT "/root"
#define AT_SEEDS AT_FILES VM_LAYER "/lower"

static int make_parents(const char *path, struct err *e)
{
	AUTO_FREE char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));

	return *parent ? boot_make_dirs(parent, e) : 0;
}

static int attach_disks(const struct machine_setup *setup, struct err *e)
{
	if (boot_mount("ext4", "/dev/vda", AT_BASE, MS_RDONLY, NULL, e) < 0 ||
	    boot_mount("ext4", "/dev/vdb", AT_LAYER, MS_NOATIME, "noinit_itable,nobarrier", e) < 0)
		return -1;
	for (size_t i = 0; i < setup->mounts.count; i++) {
		const struct vm_mount *p = &setup->mounts.items[i];
		AUTO_FREE char *path = xasprintf(AT_FILES "%s", p->target);

		if (p->kind <= VM_MOUNT_SHOWN && make_parents(path, e) < 0)
			return -1;
	}
	return 0;
}

int root_attach(const struct machine_setup *setup, struct err *e)
{
	if (setup->disks)
		return attach_disks(setup, e);
	if (boot_mount("virtiofs", "base", AT_BASE, MS_RDONLY | MS_NOSUID, NULL, e) < 0 ||
	    boot_mount("tmpfs", "layer", AT_LAYER, 0, NULL, e) < 0)
		return -1;
	return boot_mount("virtiofs", "files", AT_FILES, MS_NOSUID, NULL, e);
}

static int make_point(const char *target, bool directory, struct err *e)
{
	struct stat st;

	if (directory)
		return boot_make_dirs(target, e);
	if (lstat(target, &st) == 0 && !S_ISLNK(st.st_mode))
		return 0;
	unlink(target);
	if (make_parents(target, e) < 0)
		return -1;
	return mknod(target, S_IFREG | 0644, 0) < 0 ? err_set(e, errno, "make %s", target) : 0;
}

static int link_to(const char *text, const char *target, struct err *e)
{
	if (make_parents(target, e) < 0)
		return -1;
	return symlink(text, target) < 0 && errno != EEXIST ? err_set(e, errno, "link %s", target)
							    : 0;
}

static int bind_from(int from, const struct vm_mount *p, struct err *e)
{
	AUTO_FD int tree = open_tree(from, p->target + 1,
				     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
	char text[PATH_MAX] = "";
	struct stat st;

	if (tree < 0 || fstat(tree, &st) < 0)
		return errno == ENOENT || errno == ENOTDIR
			       ? 0
			       : err_set(e, errno, "bind %s", p->target);
	if (S_ISLNK(st.st_mode))
		return readlinkat(tree, "", text, sizeof text - 1) < 0
			       ? 0
			       : link_to(text, p->target, e);
	if (make_point(p->target, S_ISDIR(st.st_mode), e) < 0)
		return -1;
	if (move_mount(tree, "", AT_FDCWD, p->target,
		       MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) < 0 ||
	    (p->kind != VM_MOUNT_SHARED &&
	     mount(NULL, p->target, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID, NULL) < 0))
		return err_set(e, errno, "mount %s", p->target);
	return 0;
}

static int attach(const struct vm_mount *p, int base, int files, struct err *e)
{
	if (p->kind == VM_MOUNT_TMPFS)
		return boot_mount("tmpfs", "tmpfs", p->target, 0, "mode=1777", e);
	if (p->kind == VM_MOUNT_LINK)
		return link_to(p->source, p->target, e);
	return p->kind == VM_MOUNT_APART ? 0
					 : bind_from(p->kind == VM_MOUNT_BASE ? base : files, p, e);
}

static int mount_kernel_files(struct err *e)
{
	static const char *const links[][2] = {
		{ "/proc/self/fd", "/dev/fd" },
		{ "/proc/self/fd/0", "/dev/stdin" },
		{ "/proc/self/fd/1", "/dev/stdout" },
		{ "/proc/self/fd/2", "/dev/stderr" },
	};

	/* A container's cgroup then lies below the tasks', and is frozen with it. */
	if (unshare(CLONE_NEWCGROUP) < 0)
		return err_set(e, errno, "make a cgroup namespace");
	if (boot_mount("proc", "proc", "/proc", 0, NULL, e) < 0 ||
	    boot_mount("sysfs", "sys", "/sys", 0, NULL, e) < 0 ||
	    boot_mount("cgroup2", "cgroup", "/sys/fs/cgroup", 0, NULL, e) < 0 ||
	    boot_mount("devtmpfs", "dev", "/dev", 0, NULL, e) < 0 ||
	    boot_mount("devpts", "pts", "/dev/pts", 0, "ptmxmode=0666", e) < 0 ||
	    boot_mount("tmpfs", "shm", "/dev/shm", 0, NULL, e) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(links); i++)
		if (link_to(links[i][0], links[i][1], e) < 0)
			return -1;
	return 0;
}

/*
 * An overlay opens with O_NOATIME wherever its mounter may, and virtiofsd, which does not own the
 * system's files, may not. So over virtio-fs it is mounted without CAP_FOWNER.
 */
static int mount_overlay(bool disks, struct err *e)
{
	bool seeded = access(AT_SEEDS, F_OK) == 0;
	AUTO_FREE char *layers =
		xasprintf("lowerdir=%s" AT_BASE ",upperdir=" AT_UPPER ",workdir=" AT_LAYER "/work",
			  seeded ? AT_SEEDS ":" : "");
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = { 0 };

	syscall(SYS_capget, &header, held);
	held[0].effective &= disks ? ~0U : ~CAP_TO_MASK(CAP_FOWNER);
	syscall(SYS_capset, &header, held);
	int result = boot_mount("overlay", "overlay", AT_ROOT, MS_NOSUID, layers, e);

	held[0].effective = held[0].permitted;
	syscall(SYS_capset, &header, held);
	return result;
}

static int switch_root(bool disks, struct err *e)
{
	if (boot_make_dirs(AT_UPPER, e) < 0 || layer_archive_unpack(AT_ARCHIVE, AT_UPPER, e) < 0 ||
	    boot_make_dirs(AT_LAYER "/work", e) < 0 || mount_overlay(disks, e) < 0)
		return -1;
	/* An initramfs cannot be pivoted away from. */
	if (chdir(AT_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
		return err_set(e, errno, "enter its root filesystem");
	return 0;
}

int root_enter(const struct machine_setup *setup, struct err *e)
{
	AUTO_FD int base = open(AT_BASE, O_PATH | O_CLOEXEC),
		    files = open(AT_FILES, O_PATH | O_CLOEXEC);

	if (switch_root(setup->disks, e) < 0 || mount_kernel_files(e) < 0)
		return -1;
	for (size_t i = 0; i < setup->mounts.count; i++)
		if (attach(&setup->mounts.items[i], base, files, e) < 0)
			return -1;
	return 0;
}
