#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "backends/linux/mount_tree.h"
#include "base/fd.h"
#include "base/mem.h"

static void item_free(struct tree_mount *p)
{
	free(p->source);
	free(p->target);
	fd_drop(&p->fd);
}

void tree_free(struct tree *tree)
{
	for (size_t i = 0; i < tree->count; i++)
		item_free(&tree->items[i]);
	free(tree->items);
	if (tree->layer)
		item_free(&tree->kept);
	*tree = (struct tree){ 0 };
}

void tree_add(struct tree *tree, enum tree_kind kind, enum mount_role role, const char *source,
	      const char *target)
{
	tree->items = xgrow(tree->items, &tree->room, tree->count, sizeof *tree->items);
	tree->items[tree->count] = (struct tree_mount){
		.kind = kind,
		.role = role,
		.source = source ? xstrdup(source) : NULL,
		.target = xstrdup(target),
		.order = tree->count,
		.fd = -1,
		.server = -1,
	};
	tree->count++;
}

void tree_add_mount(struct tree *tree, const struct mount *m, const char *target)
{
	tree_add(tree, (enum tree_kind)m->kind, m->role, m->source, target);
	tree->items[tree->count - 1].server = m->server;
}

void tree_add_plan(struct tree *tree, const struct launch *plan, unsigned without)
{
	tree->scratch = plan->scratch;
	for (const struct mount *m = plan->mounts; m < plan->mounts + plan->mount_count; m++)
		if (!(without & 1U << m->role))
			tree_add_mount(tree, m, m->target);
}

void tree_add_all(struct tree *tree, const struct launch *plan)
{
	tree->tmpfs_size = plan->defaults.tmpfs;
	/* An image's files are the user's, and so are id-mapped as a toolchain's are. */
	if (plan->image)
		tree_add(tree, TREE_LAYER, ROLE_TOOLCHAIN, plan->image, "/");
	tree->layer = plan->layer;
	if (plan->layer)
		tree->kept = (struct tree_mount){ TREE_RW, ROLE_HOME, xstrdup(plan->layer->path),
						  .fd = -1, .server = -1 };
	tree_add_plan(tree, plan, plan->image ? 1U << ROLE_SYSTEM : 0);
}

void tree_layer_system(struct tree *tree)
{
	for (struct tree_mount *p = tree->items; p < tree->items + tree->count; p++)
		if (p->role == ROLE_SYSTEM && p->kind == TREE_RO)
			p->kind = TREE_LAYER;
}

void tree_add_devices(struct tree *tree)
{
	static const char *const nodes[] = { "/dev/null",   "/dev/zero",    "/dev/full",
					     "/dev/random", "/dev/urandom", "/dev/tty" };
	static const char *const links[][2] = {
		{ "pts/ptmx", "/dev/ptmx" },          { "/proc/self/fd", "/dev/fd" },
		{ "/proc/self/fd/0", "/dev/stdin" },  { "/proc/self/fd/1", "/dev/stdout" },
		{ "/proc/self/fd/2", "/dev/stderr" },
	};

	tree_add(tree, TREE_TMPFS, ROLE_SYSTEM, NULL, "/dev");
	tree_add(tree, TREE_TMPFS, ROLE_SESSION, NULL, "/dev/shm");
	tree_add(tree, TREE_PTS, ROLE_SYSTEM, NULL, "/dev/pts");
	for (size_t i = 0; i < COUNT(nodes); i++)
		tree_add(tree, TREE_DEVICE, ROLE_SYSTEM, nodes[i], nodes[i]);
	for (size_t i = 0; i < COUNT(links); i++)
		tree_add(tree, TREE_LINK, ROLE_SYSTEM, links[i][0], links[i][1]);
}

void tree_add_processors(struct tree *tree)
{
	static const char *const dirs[] = { "/sys/devices/system/cpu", "/sys/devices/system/node" };

	for (size_t i = 0; i < COUNT(dirs); i++)
		if (access(dirs[i], F_OK) == 0)
			tree_add(tree, TREE_RO, ROLE_SYSTEM, dirs[i], dirs[i]);
}

void tree_add_proc(struct tree *tree, bool hosts)
{
	tree_add(tree, hosts ? TREE_RW : TREE_PROC, ROLE_SYSTEM, hosts ? "/proc" : NULL, "/proc");
}

void tree_seal_proc(struct tree *tree)
{
	static const char *const controls[] = { "/proc/sys", "/proc/sysrq-trigger", "/proc/irq",
						"/proc/bus", "/proc/fs" };
	static const char *const private[] = { "/proc/keys", "/proc/kcore", "/proc/timer_list",
					       "/proc/acpi", "/proc/scsi" };

	for (size_t i = 0; i < COUNT(controls); i++)
		tree_add(tree, TREE_SEAL, ROLE_SYSTEM, NULL, controls[i]);
	for (size_t i = 0; i < COUNT(private); i++)
		tree_add(tree, TREE_HIDE, ROLE_SYSTEM, NULL, private[i]);
}

static void hide_private_in(struct tree *tree, const char *path, struct strv *below)
{
	DIR *dir = opendir(path);
	struct stat st;

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (entry->d_type == DT_LNK || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
		    fstatat(dirfd(dir), name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		AUTO_FREE char *child = xasprintf("%s/%s", path, name);

		if (!(st.st_mode & S_IROTH))
			tree_add(tree, TREE_HIDE, ROLE_SYSTEM, NULL, child);
		else if (S_ISDIR(st.st_mode))
			strv_add(below, child);
	}
	if (dir)
		closedir(dir);
}

void tree_hide_private(struct tree *tree)
{
	AUTO_STRV struct strv dirs = { 0 };

	strv_add(&dirs, "/etc");
	for (size_t i = 0; i < dirs.count; i++)
		hide_private_in(tree, dirs.items[i], &dirs);
}

/* A path sorts after each of its prefixes, and so after its parents. */
static int compare(const void *one, const void *other)
{
	const struct tree_mount *a = one, *b = other;
	int by_target = strcmp(a->target, b->target);

	return by_target ? by_target : (a->order > b->order) - (a->order < b->order);
}

void tree_sort(struct tree *tree)
{
	size_t kept = 0;

	if (tree->count)
		qsort(tree->items, tree->count, sizeof *tree->items, compare);
	for (size_t i = 0; i < tree->count; i++) {
		struct tree_mount *p = &tree->items[i];

		if (i + 1 < tree->count && strcmp(p->target, p[1].target) == 0) {
			item_free(p);
			continue;
		}
		p->order = kept;
		tree->items[kept++] = *p;
	}
	tree->count = kept;
}

int tree_build(struct tree *tree, int root, struct err *e)
{
	mode_t mask = umask(022);
	int result = 0;

	for (size_t i = 0; i < tree->count && result == 0; i++)
		result = tree_mount_place(tree, &tree->items[i], root, e);
	umask(mask);
	/* A hidden directory stays writable until what is shown inside it has its mount points. */
	for (const struct tree_mount *p = tree->items; p < tree->items + tree->count && !result;
	     p++)
		if (p->placed && p->kind == TREE_HIDE)
			result = tree_mount_seal(p->fd, e);
	return result;
}

int tree_mount_proc(const char *at, struct err *e)
{
	AUTO_FD int root = open("/", O_PATH | O_CLOEXEC);
	AUTO_TREE struct tree tree = { 0 };

	tree_add(&tree, TREE_PROC, ROLE_SYSTEM, NULL, at);
	return tree_build(&tree, root, e);
}

int tree_new_root(const char *at, struct err *e)
{
	AUTO_FD int root =
		tree_mount_new_filesystem("tmpfs", (const char *[]){ "mode", "0755", NULL },
					  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);

	if (root < 0 || move_mount(root, "", AT_FDCWD, at, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return err_set(e, errno, "mount a tmpfs on %s", at);
	return fd_take(&root);
}

/* Pivoting onto "." stacks the old root on the new one, from where it can be detached. */
int tree_pivot(int root, struct err *e)
{
	if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
	    umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
		return err_set(e, errno, "enter the sandbox's root directory");
	return 0;
}
