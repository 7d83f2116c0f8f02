/* The host's side of a tree: each source as a detached mount, with its flags and its id map. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "backends/linux/mount_tree.h"
#include "base/fd.h"
#include "base/mem.h"

/* Most sources have one owner, so the last user namespace is kept. */
struct idmap {
	struct account owner;
	int fd;
};

int tree_mount_reach(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
				.resolve = RESOLVE_NO_SYMLINKS };

	if (root != AT_FDCWD)
		path = path[1] ? path + 1 : ".";
	return (int)syscall(SYS_openat2, root, path, &how, sizeof how);
}

/*
 * The host file behind a mount, to be freed; NULL if it has none. A system's secret refuses to
 * be read. Any other hidden file is empty, which upsets fewer tools.
 */
static char *source_of(const struct tree *tree, const struct tree_mount *p)
{
	if (p->kind == TREE_HIDE)
		return xasprintf("%s/mask-%s", tree->scratch,
				 p->role == ROLE_SYSTEM ? "shut" : "empty");
	return p->source && p->kind != TREE_LINK ? xstrdup(p->source) : NULL;
}

static int reach_source(const struct tree_mount *p, const char *path)
{
	if (p->kind != TREE_HIDE)
		return tree_mount_reach(AT_FDCWD, path);
	int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	fd = open(path, O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);
	if (fd >= 0 && p->role != ROLE_SYSTEM)
		fchmod(fd, 0444);
	return fd;
}

/* It would fail only when the overlay is mounted, which is too late to choose another uid. */
static bool overlays_refuse_id_maps(void)
{
	struct utsname kernel;

	return uname(&kernel) == 0 && strverscmp(kernel.release, "5.19") < 0;
}

static int shift(const struct tree_mount *p, const struct stat *st, struct account as,
		 struct idmap *idmap, struct err *e)
{
	struct account owner = { st->st_uid, st->st_gid };

	if (p->role == ROLE_SYSTEM || p->kind == TREE_HIDE ||
	    (owner.uid == as.uid && owner.gid == as.gid))
		return 0;
	if (p->kind == TREE_LAYER && overlays_refuse_id_maps())
		return err_set(e, EOPNOTSUPP, "id-map %s", p->source);
	if (idmap->fd < 0 || idmap->owner.uid != owner.uid || idmap->owner.gid != owner.gid) {
		fd_drop(&idmap->fd);
		*idmap = (struct idmap){ owner, identity_idmap(owner, as, e) };
	}
	struct mount_attr attr = { .attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned)idmap->fd };

	if (idmap->fd >= 0 &&
	    mount_setattr(p->fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr) == 0)
		return 0;
	/* Only the workspace and the home cannot do without. */
	if (p->kind != TREE_RW || (p->role != ROLE_WORKSPACE && p->role != ROLE_HOME))
		return 0;
	return err_set(e, errno, "id-map %s", p->source);
}

static int open_source(const struct tree *tree, struct tree_mount *p, const struct account *as,
		       struct idmap *idmap, struct err *e)
{
	AUTO_FREE char *path = p->fd < 0 && p->server < 0 ? source_of(tree, p) : NULL;
	AUTO_FD int source = path ? reach_source(p, path) : -1;
	struct mount_attr attr = {
		.attr_set = MOUNT_ATTR_NOSUID | (p->kind == TREE_DEVICE ? 0 : MOUNT_ATTR_NODEV) |
			    (p->kind == TREE_RW ? 0 : MOUNT_ATTR_RDONLY),
		.propagation =
			MS_PRIVATE, /* Or what is mounted below it would appear on the host. */
	};
	struct stat st;

	if (!path)
		return 0;
	if (source < 0 || fstat(source, &st) < 0)
		return err_set(e, errno, "open %s", path);
	if (S_ISLNK(st.st_mode))
		return err_set(e, 0, "%s has become a symbolic link", path);
	p->fd = open_tree(source, "",
			  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
	if (p->fd < 0 ||
	    mount_setattr(p->fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr) < 0)
		return err_set(e, errno, "bind %s", path);
	return as ? shift(p, &st, *as, idmap, e) : 0;
}

/* `as` is whom to show their owners as, or NULL. */
static int open_sources(struct tree *tree, const struct account *as, struct err *e)
{
	struct idmap idmap = { .fd = -1 };
	int result = 0;

	for (size_t i = 0; i < tree->count && result == 0; i++)
		result = open_source(tree, &tree->items[i], as, &idmap, e);
	if (tree->layer && result == 0)
		result = open_source(tree, &tree->kept, as, &idmap, e);
	fd_drop(&idmap.fd);
	return result;
}

/* Comes after the other sources, since a server takes only one mount. */
static int open_served(struct tree *tree, struct account owner, struct err *e)
{
	for (struct tree_mount *p = tree->items; p < tree->items + tree->count; p++)
		if (p->server >= 0 && p->fd < 0 && tree_mount_serve(tree, p, owner, e) < 0)
			return -1;
	return 0;
}

static bool shows_hosts_etc(const struct tree *tree)
{
	for (const struct tree_mount *p = tree->items; p < tree->items + tree->count; p++)
		if (p->role == ROLE_SYSTEM && p->source && strcmp(p->source, "/etc") == 0)
			return true;
	return false;
}

void tree_prepare(struct tree *tree, struct identity *who)
{
	struct err ignored;

	tree_sort(tree);
	tree->for_root = geteuid() == 0;
	if (who->privileged && open_sources(tree, &who->host, &ignored) == 0) {
		tree->opened = open_served(tree, who->host, &ignored) == 0 && who->host.uid != 0;
	} else if (who->privileged) {
		/* An error of another kind comes again, in tree_open. */
		for (size_t i = 0; i < tree->count; i++)
			fd_drop(&tree->items[i].fd);
		if (tree->layer)
			fd_drop(&tree->kept.fd);
		identity_keep_root(who);
	}
	if (who->host.uid == 0 && shows_hosts_etc(tree)) {
		tree_hide_private(tree);
		tree_sort(tree);
	}
}

int tree_open(struct tree *tree, struct err *e)
{
	if (tree->opened)
		return 0;
	if (open_sources(tree, NULL, e) < 0)
		return -1;
	return open_served(tree, (struct account){ geteuid(), getegid() }, e);
}
