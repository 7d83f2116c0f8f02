/* A writable layer over a read-only mount, in memory. */
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backends/linux/mount_tree.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

/*
 * In a user namespace the host's directories belong to nobody, and cannot be written even in a
 * layer. Those in which programs are installed get a twin in the layer, whose owner then counts.
 */
static void open_up(const char *lower, const char *upper)
{
	static const char *const dirs[] = {
		"bin",       "sbin",       "lib",       "include",       "share",       "local",
		"local/bin", "local/sbin", "local/lib", "local/include", "local/share", "local/etc",
	};
	struct stat st;

	for (size_t i = 0; i < COUNT(dirs); i++) {
		AUTO_FREE char *theirs = xasprintf("%s/%s", lower, dirs[i]);
		AUTO_FREE char *ours = xasprintf("%s/%s", upper, dirs[i]);

		if (lstat(theirs, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid != geteuid())
			mkdir(ours, 0755);
	}
}

static int overlay(const char *lower, const char *upper, const char *work)
{
	const char *options[] = { "lowerdir", lower,       "upperdir", upper, "workdir",
				  work,       "userxattr", NULL,       NULL };

	return tree_mount_new_filesystem("overlay", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

int tree_mount_add_layer(const struct tree *tree, struct tree_mount *p)
{
	AUTO_FREE char *lower = xasprintf("%s/%zu/lower", tree->layers, p->order);
	AUTO_FREE char *upper = xasprintf("%s/%zu/upper", tree->layers, p->order);
	AUTO_FREE char *work = xasprintf("%s/%zu/work", tree->layers, p->order);
	AUTO_FD int below = fd_take(&p->fd);
	struct err e;

	if (file_make_dirs(AT_FDCWD, lower, 0755, &e) < 0 || mkdir(upper, 0755) < 0 ||
	    mkdir(work, 0755) < 0 ||
	    move_mount(below, "", AT_FDCWD, lower, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return -1;
	p->layered = true;
	open_up(lower, upper);
	p->fd = overlay(lower, upper, work);
	if (p->fd >= 0 || p->role != ROLE_SYSTEM)
		return p->fd;
	/* Overlayfs refuses some directories, such as a container's /etc. Those stay read-only. */
	p->kind = TREE_RO;
	p->fd = open_tree(below, "",
			  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
	return p->fd;
}
