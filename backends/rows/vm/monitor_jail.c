/*
 * A monitor's jail: an unprivileged user with no capability, in namespaces that show the system's
 * libraries, the boot files and one directory. It sees neither the workspace nor the host's
 * network.
 */
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backends/rows/vm/vm.h"
#include "base/fd.h"

void jail_add_files(const struct vm *m, struct tree *tree)
{
	tree_add(tree, TREE_RO, ROLE_SYSTEM, m->kernel, JAILED_KERNEL);
	tree_add(tree, TREE_RO, ROLE_SYSTEM, m->initrd, JAILED_INITRD);
	if (m->root)
		tree_add(tree, TREE_RO, ROLE_SYSTEM, m->root, JAILED_ROOT);
	tree_add(tree, TREE_RW, ROLE_SYSTEM, m->path, JAILED_DIR);
}

/* The host's own nodes are not for the user that root becomes, so that user gets copies. */
static int add_copied_devices(const struct vm *m, struct tree *tree, const struct strv *paths,
			      struct err *e)
{
	AUTO_FD int dev =
		tree_mount_new_filesystem("tmpfs", (const char *[]){ "mode", "0755", NULL },
					  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
	struct stat st;

	if (dev < 0 || mkdirat(dev, "net", 0755) < 0 || fchmodat(dev, "net", 0755, 0) < 0)
		return err_set(e, errno, "make the monitor's /dev");
	for (size_t i = 0; i < paths->count; i++) {
		const char *name = paths->items[i] + strlen("/dev/");

		if (stat(paths->items[i], &st) < 0 ||
		    mknodat(dev, name, S_IFCHR | 0600, st.st_rdev) < 0 ||
		    fchownat(dev, name, m->who.host.uid, m->who.host.gid, 0) < 0)
			return err_set(e, errno, "give the monitor %s", paths->items[i]);
	}
	tree_add(tree, TREE_DEVICE, ROLE_SYSTEM, "/dev", "/dev");
	tree->items[tree->count - 1].fd = fd_take(&dev);
	return 0;
}

static int add_devices(const struct vm *m, struct tree *tree, bool tap, struct err *e)
{
	AUTO_STRV struct strv paths = { 0 };

	strv_split(&paths, tap ? "/dev/kvm /dev/net/tun" : "/dev/kvm", " ");
	if (m->who.privileged) {
		strv_split(&paths, "/dev/null /dev/urandom", " ");
		return add_copied_devices(m, tree, &paths, e);
	}
	for (size_t i = 0; i < paths.count; i++)
		tree_add(tree, TREE_DEVICE, ROLE_SYSTEM, paths.items[i], paths.items[i]);
	return 0;
}

int jail_monitor(struct vm *m, enum capture_mode network, int (*set_up)(void *, struct err *),
		 struct err *e)
{
	AUTO_TREE struct tree tree = { 0 };
	struct engine_jail_spec spec = { .who = &m->who,
					 .tree = &tree,
					 .network = capture_mode_for(m->box->plan, network),
					 .set_up = set_up,
					 .arg = m };
	uid_t chosen = m->who.host.uid;

	engine_jail_add_system(&tree, m->program);
	jail_add_files(m, &tree);
	if (m->kvm && add_devices(m, &tree, spec.network == CAPTURE_GUEST, e) < 0)
		return -1;
	tree_prepare(&tree, &m->who);
	if (m->who.host.uid != chosen)
		return err_set(e, 0,
			       "the monitor's files cannot be mounted for an unprivileged user");
	return engine_jail_start(m->box, &spec, &m->engine_jail, e);
}
