#include "backends/rows/pod/volumes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "backends/linux/mount_tree.h"
#include "backends/rows/vm/vm.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

#define CERTIFICATES "/etc/ssl/certs"
enum { FILE_MAX = 32 << 10 };

static bool is_directory(const struct tree_mount *p)
{
	struct stat st;

	return p->kind == TREE_TMPFS ||
	       (p->kind <= TREE_RW && stat(p->source, &st) == 0 && S_ISDIR(st.st_mode));
}

/* The runtime makes a volume's parents, and no task can write to them. That is cover enough. */
static bool only_covers(const struct launch *plan, const struct tree_mount *p)
{
	return p->role == ROLE_SESSION && p->kind == TREE_RO &&
	       paths_within(plan->workspace, p->target);
}

/*
 * These are whole before the pod is made, and hold no secret. Each costs the kubelet two runs of
 * mount. It writes its own hosts, and the image's nsswitch.conf is right for the image.
 */
static bool goes_in_manifest(const struct tree_mount *p)
{
	return p->role == ROLE_SESSION &&
	       (!strcmp(p->target, "/etc/passwd") || !strcmp(p->target, "/etc/group"));
}

static int add_file(const struct tree_mount *p, struct strv *files, struct err *e)
{
	AUTO_BUF struct buf text = { 0 };

	if (file_read(AT_FDCWD, p->source, FILE_MAX, &text, e) < 0)
		return -1;
	strv_add(files, p->target);
	strv_add(files, buf_text(&text));
	return 0;
}

/* Returns 1 if it lies on a volume, or 0 if the pod does without a copy of it. */
static int find_place(const struct launch *plan, const struct tree_mount *p, struct strv *volumes,
		      struct strv *files, struct err *e)
{
	if (paths_within_any(p->target, volumes))
		return 1;
	if (goes_in_manifest(p))
		return add_file(p, files, e);
	if (p->role == ROLE_SESSION && paths_within(p->target, CERTIFICATES)) {
		strv_add(volumes, CERTIFICATES);
		return 1;
	}
	if (is_directory(p) && !only_covers(plan, p)) {
		strv_add(volumes, p->target);
		return 1;
	}
	if (p->role == ROLE_USER && p->kind <= TREE_RW)
		return err_set(e, 0,
			       "a pod can be given a single file only within the home directory or "
			       "/tmp, so not %s; name its directory instead",
			       p->target);
	return 0;
}

/* An emptyDir is open to all but not sticky, and Ruby and Claude Code refuse such a /tmp. */
static void leave_tmp_to_image(const struct vm_mounts *mounts, struct strv *volumes)
{
	const struct vm_mount *tmp = vm_mounts_find(mounts, "/tmp");

	for (size_t i = volumes->count; tmp && tmp->kind == VM_MOUNT_TMPFS && i--;)
		if (!strcmp(volumes->items[i], "/tmp"))
			strv_remove(volumes, i);
}

int volumes_plan(const struct launch *plan, struct machine_setup *copied, struct strv *volumes,
		 struct strv *files, struct err *e)
{
	AUTO_TREE struct tree tree = { 0 };

	copied->disks = true;
	tree_add_plan(&tree, plan, 1U << ROLE_SYSTEM);
	tree_sort(&tree);
	for (const struct tree_mount *p = tree.items; p < tree.items + tree.count; p++) {
		int placed = find_place(plan, p, volumes, files, e);

		if (placed < 0)
			return -1;
		if (placed)
			vm_mounts_add(&copied->mounts, layout_kind(p), p->target, p->source);
	}
	leave_tmp_to_image(&copied->mounts, volumes);
	return 0;
}
