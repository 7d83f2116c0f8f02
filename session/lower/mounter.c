#include "session/lower/mounter.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/xattr.h>

#include "backends/linux/mount_tree.h"
#include "base/child.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/file.h"
#include "base/id_map.h"
#include "base/mem.h"
#include "session/overlay/overlay.h"

static int enter_namespaces(struct err *e)
{
	AUTO_FREE char *user = xasprintf("%u %u 1", geteuid(), geteuid());
	AUTO_FREE char *group = xasprintf("%u %u 1", getegid(), getegid());
	bool root = geteuid() == 0;

	if (unshare(CLONE_NEWNS | (root ? 0 : CLONE_NEWUSER)) < 0 ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return err_set(e, errno, "make a mount namespace");
	if (root)
		return 0;
	return id_map_write(user, group, e);
}

/* Returns the device. Kernels before 6.15 take a layer only if it is attached somewhere. */
static int mount_lower(struct err *e)
{
	AUTO_FD int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (device < 0)
		return err_set(e, errno, "open /dev/fuse");
	AUTO_FREE char *fd = xasprintf("%d", device), *uid = xasprintf("%u", geteuid()),
		       *gid = xasprintf("%u", getegid());
	const char *options[] = { "fd", fd,         "rootmode", "40000", "user_id",
				  uid,  "group_id", gid,        NULL };
	AUTO_FD int lower = tree_mount_new_filesystem("fuse", options, MOUNT_ATTR_RDONLY);

	if (lower < 0 || move_mount(lower, "", AT_FDCWD, "files", MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return err_set(e, errno, "mount FUSE");
	return fd_take(&device);
}

/* With xino, all files are on one device, and a directory keeps its number. */
static int mount_overlay(const char *upper, struct err *e)
{
	AUTO_FD int dir = open(upper, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct fd_path plain = fd_path(dir); /* Options cannot hold every path. */
	const char *options[] = { "lowerdir", "files", "upperdir",  plain.text, "workdir", "work",
				  "xino",     "on",    "userxattr", NULL,       NULL };
	int mount = dir < 0 ? -1
			    : tree_mount_new_filesystem("overlay", options,
							MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);

	if (mount < 0)
		return err_set(e, errno, "mount overlayfs");
	overlay_mend(mount, NULL, NULL);
	return mount;
}

static bool hand_over(int sock, int fd, const struct err *e)
{
	AUTO_FD int own = fd;

	return fd_send(sock, fd < 0 ? e : &(struct err){ 0 }, sizeof *e, &own, fd >= 0) > 0 &&
	       fd >= 0;
}

/* Overlayfs mounts without these, and then fails to replace or rename what is in the lower layer.
 */
static int check_filesystem(struct err *e)
{
	AUTO_FD int fd = open("probe", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	bool able = fd >= 0 && fsetxattr(fd, "user.probe", "", 0, 0) == 0 &&
		    renameat2(AT_FDCWD, "probe", AT_FDCWD, "probed", RENAME_WHITEOUT) == 0;
	int why = errno;

	unlink("probe");
	unlink("probed");
	if (able || (why != EOPNOTSUPP && why != EINVAL))
		return 0;
	return err_set(e, 0,
		       "the state directory's filesystem lacks extended attributes or whiteouts");
}

static int prepare(const char *upper, struct err *e)
{
	AUTO_FREE char *lower = xasprintf("%s" OVERLAY_LOWER, upper);

	if (enter_namespaces(e) < 0)
		return -1;
	if (chdir(lower) < 0)
		return err_set(e, errno, "open %s", lower);
	if (access("work", F_OK) == 0)
		return 0;
	if (check_filesystem(e) < 0 || file_make_dirs(AT_FDCWD, "files", 0700, e) < 0)
		return -1;
	return file_make_dirs(AT_FDCWD, "work", 0700, e);
}

int mounter_start(const char *upper, struct err *e)
{
	AUTO_FD int ours = -1, theirs = -1;

	if (fd_pair(&ours, &theirs) < 0)
		return err_set(e, errno, "make a socket");
	signal(SIGCHLD, SIG_IGN);
	pid_t pid = child_fork("bellglass-mount", &theirs, 1, e);

	if (pid != 0)
		return pid < 0 ? -1 : fd_take(&ours);
	if (hand_over(theirs, prepare(upper, e) < 0 ? -1 : mount_lower(e), e))
		hand_over(theirs, mount_overlay(upper, e), e);
	_exit(0);
}

int mounter_receive(int sock, struct err *e)
{
	size_t count = 1;
	int fd = -1;

	if (fd_receive(sock, e, sizeof *e, &fd, &count) != sizeof *e)
		return err_set(e, 0, "the process that mounts it has died");
	return count ? fd : -1;
}
