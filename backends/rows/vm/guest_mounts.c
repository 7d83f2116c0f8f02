/* Turns the plan's mounts into a guest's mounts. */
#include <sys/utsname.h>

#include "backends/rows/vm/vm.h"
#include "base/mem.h"

/* The system is in the root filesystem, and through virtio-fs the host's own guards show. */
static bool left_out(const struct vm *m, const struct tree_mount *p)
{
	return p->role == ROLE_SYSTEM ? p->kind == TREE_RO : p->role == ROLE_HIDDEN && !m->disks;
}

enum vm_mount_kind layout_kind(const struct tree_mount *p)
{
	switch (p->kind) {
	case TREE_RW:
		return VM_MOUNT_SHARED;
	case TREE_RO:
		return VM_MOUNT_SHOWN;
	case TREE_TMPFS:
		return VM_MOUNT_TMPFS;
	case TREE_LINK:
		return VM_MOUNT_LINK;
	default:
		return VM_MOUNT_APART;
	}
}

static enum vm_mount_kind kind_of(const struct vm *m, const struct tree_mount *p)
{
	bool in_base = p->kind == TREE_RO && p->role == ROLE_TOOLCHAIN && !m->box->plan->image;

	return in_base ? VM_MOUNT_BASE : layout_kind(p);
}

void layout_guest(const struct vm *m, struct machine_setup *out)
{
	const struct launch *plan = m->box->plan;
	AUTO_TREE struct tree tree = { 0 };
	struct utsname host = { 0 };

	uname(&host);
	out->disks = m->disks;
	out->pids = (uint32_t)plan->limits.pids;
	out->hostname = xstrdup(host.nodename);
	for (size_t i = 0; i < COUNT(out->routers); i++)
		out->routers[i] = xstrdup(plan->network ? m->monitor->routers[i] : "");
	tree_add_plan(&tree, plan, 0);
	tree_sort(&tree);
	for (const struct tree_mount *p = tree.items; p < tree.items + tree.count; p++)
		if (!left_out(m, p))
			vm_mounts_add(&out->mounts, kind_of(m, p), p->target, p->source);
}
