/* A mount that a file server stands in for. */
#include <fcntl.h>
#include <sys/mount.h>

#include "backends/linux/mount_tree.h"
#include "base/fd.h"
#include "base/mem.h"

/* The kernel wants the device opened in the user namespace that mounts it. */
int tree_mount_serve(const struct tree *tree, struct tree_mount *p, struct account owner,
		     struct err *e)
{
	AUTO_FD int device = open("/dev/fuse", O_RDWR | O_CLOEXEC);

	if (device < 0)
		return err_set(e, errno, "open /dev/fuse");
	AUTO_FREE char *fd = xasprintf("%d", device), *uid = xasprintf("%u", owner.uid),
		       *gid = xasprintf("%u", owner.gid);
	/* Root's server may open any file, so there the kernel checks permissions in its place. */
	const char *options[] = {
		"fd",
		fd,
		"rootmode",
		"40000",
		"user_id",
		uid,
		"group_id",
		gid,
		"allow_other",
		NULL,
		tree->for_root ? "default_permissions" : NULL,
		NULL,
		NULL,
	};
	struct mount_served shown = { owner.uid, owner.gid };

	p->fd = tree_mount_new_filesystem("fuse", options,
					  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
						  (p->kind == TREE_RW ? 0 : MOUNT_ATTR_RDONLY));
	if (p->fd < 0 || fd_send(p->server, &shown, sizeof shown, &device, 1) < 0) {
		fd_drop(&p->fd);
		err_set(e, errno, "mount the file server for %s", p->source);
		return err_hint(e, "`--transport synced` needs no FUSE");
	}
	return 0;
}
