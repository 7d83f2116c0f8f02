/* The sandbox's side of a tree: finding or making each mount point, and mounting on it. */
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "backends/linux/mount_tree.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"

enum { PLAIN = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };

int tree_mount_new_filesystem(const char *type, const char *const options[], unsigned attributes)
{
	AUTO_FD int fs = fsopen(type, FSOPEN_CLOEXEC);

	if (fs < 0 || fsconfig(fs, FSCONFIG_SET_STRING, "source", type, 0) < 0)
		return -1;
	for (; options && *options; options += 2)
		if (fsconfig(fs, options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[0],
			     options[1], 0) < 0)
			return -1;
	if (fsconfig(fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -1;
	return fsmount(fs, FSMOUNT_CLOEXEC, attributes);
}

int tree_mount_seal(int mount, struct err *e)
{
	struct mount_attr attr = { .attr_set = MOUNT_ATTR_RDONLY };

	if (mount_setattr(mount, "", AT_EMPTY_PATH, &attr, sizeof attr) < 0)
		return err_set(e, errno, "make a mount read-only");
	return 0;
}

static mode_t type_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) < 0 ? 0 : st.st_mode & S_IFMT;
}

const struct tree_mount *tree_mount_holder(const struct tree *tree, const char *path)
{
	for (const struct tree_mount *p = tree->items + tree->count; p-- > tree->items;)
		if (p->placed && strcmp(p->target, path) != 0 && paths_within(path, p->target))
			return p;
	return NULL;
}

static bool may_make(const struct tree_mount *holder)
{
	return !holder || holder->kind == TREE_TMPFS || holder->kind == TREE_HIDE ||
	       holder->kind == TREE_LAYER ||
	       (holder->kind == TREE_RW &&
		(holder->role == ROLE_HOME || holder->role == ROLE_SESSION));
}

static int refuse_obstacle(const struct tree *tree, const char *path, int found, struct err *e)
{
	const struct tree_mount *holder = tree_mount_holder(tree, path);
	mode_t type = type_of(found);

	err_set(e, 0, "%s is a %s", path,
		type == S_IFLNK   ? "symbolic link"
		: type == S_IFDIR ? "directory"
				  : "file");
	if (holder && holder->kind == TREE_RW)
		err_hint(e, "move %s%s out of the way", holder->source,
			 path + strlen(holder->target));
	return -1;
}

/* Opens or makes the last name of path, in dir. With a link's text, it makes that link. */
static int provide(const struct tree *tree, int dir, const char *path, mode_t type,
		   const char *text, struct err *e)
{
	const char *name = paths_last(path);
	int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (fd >= 0 || errno != ENOENT)
		return fd >= 0 ? fd : err_set(e, errno, "open %s", path);
	if (!may_make(tree_mount_holder(tree, path)))
		return err_set(e, 0, "%s does not exist, and no mount point is made there", path);
	int made = type == S_IFLNK   ? symlinkat(text, dir, name)
		   : type == S_IFDIR ? mkdirat(dir, name, 0755)
				     : mknodat(dir, name, S_IFREG | 0644, 0);

	/* Another session may be making the same one in the same home. */
	if ((made < 0 && errno != EEXIST) ||
	    (fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0)
		return err_set(e, errno, "make %s", path);
	return fd;
}

/* Most parents are there already, and one call reaches them. */
static int make_parent(const struct tree *tree, int root, const char *below, struct err *e)
{
	AUTO_FREE char *path = xstrndup(below, (size_t)(strrchr(below, '/') - below));

	if (!*path)
		return fcntl(root, F_DUPFD_CLOEXEC, 3);
	AUTO_FD int dir = tree_mount_reach(root, path);

	if (dir < 0) {
		AUTO_FD int parent = make_parent(tree, root, path, e);

		dir = parent < 0 ? -1 : provide(tree, parent, path, S_IFDIR, NULL, e);
	}
	if (dir >= 0 && type_of(dir) != S_IFDIR)
		return refuse_obstacle(tree, path, dir, e);
	return fd_take(&dir);
}

static int make_target(const struct tree *tree, const struct tree_mount *p, int root, mode_t type,
		       struct err *e)
{
	AUTO_FD int dir = make_parent(tree, root, p->target, e);

	return dir < 0 ? -1 : provide(tree, dir, p->target, type, p->source, e);
}

static int new_tmpfs(const struct tree *tree, const char *mode)
{
	AUTO_FREE char *size = xasprintf("%lld", (long long)tree->tmpfs_size);
	const char *options[] = { "mode", mode, tree->tmpfs_size ? "size" : NULL, size, NULL };

	return tree_mount_new_filesystem("tmpfs", options, PLAIN);
}

static int new_seal(int target)
{
	int fd = open_tree(target, "",
			   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
	struct err ignored;

	if (fd >= 0 && tree_mount_seal(fd, &ignored) < 0)
		fd_drop(&fd);
	return fd;
}

/* Makes the filesystem, if opening its source did not. */
static int set_up(const struct tree *tree, struct tree_mount *p, int target)
{
	static const char *const pts[] = { "ptmxmode", "0666", "mode", "0620", NULL };

	if (p->kind == TREE_HIDE && type_of(target) == S_IFDIR) {
		fd_drop(&p->fd);
		p->fd = new_tmpfs(tree, "0755");
	} else if (p->kind == TREE_TMPFS) {
		p->fd = new_tmpfs(tree, p->role == ROLE_SYSTEM ? "0755" : "1777");
	} else if (p->kind == TREE_PROC) {
		p->fd = tree_mount_new_filesystem("proc", NULL, PLAIN | MOUNT_ATTR_NOEXEC);
	} else if (p->kind == TREE_PTS) {
		p->fd = tree_mount_new_filesystem("devpts", pts,
						  MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
	} else if (p->kind == TREE_QUEUES) {
		p->fd = tree_mount_new_filesystem("mqueue", NULL, PLAIN | MOUNT_ATTR_NOEXEC);
	} else if (p->kind == TREE_SEAL) {
		p->fd = new_seal(target);
	} else if (p->kind == TREE_LAYER && !p->layered) {
		tree_mount_add_layer(tree, p);
	}
	return p->fd;
}

static int attach(const struct tree *tree, struct tree_mount *p, int target, struct err *e)
{
	if (set_up(tree, p, target) < 0) {
		if (p->kind == TREE_QUEUES && errno == ENODEV)
			return 0;
		err_set(e, errno, "make the filesystem");
		if (p->kind == TREE_PROC && e->code == EPERM)
			err_hint(e,
				 "part of this machine's /proc is masked, as in a container; start "
				 "the container with `--security-opt systempaths=unconfined`");
		return -1;
	}
	/* A file can be mounted on a link itself, which is then never followed. */
	if ((type_of(p->fd) == S_IFDIR) != (type_of(target) == S_IFDIR))
		return refuse_obstacle(tree, p->target, target, e);
	if (move_mount(p->fd, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) <
	    0)
		return err_set(e, errno, "attach it");
	p->placed = true;
	return 0;
}

static int place(struct tree *tree, struct tree_mount *p, int root, struct err *e)
{
	bool binds = p->kind == TREE_RO || p->kind == TREE_RW || p->kind == TREE_DEVICE;
	bool optional = p->kind == TREE_HIDE || p->kind == TREE_SEAL;
	mode_t type = p->kind == TREE_LINK ? S_IFLNK : binds ? type_of(p->fd) : S_IFDIR;

	AUTO_FD int target = tree_mount_reach(root, p->target);

	if (target < 0 && optional) {
		if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES)
			return 0;
		return err_set(e, errno, "open it");
	}
	if (target < 0 && (target = make_target(tree, p, root, type, e)) < 0)
		return -1;
	if (p->kind != TREE_LINK && attach(tree, p, target, e) < 0)
		return -1;
	if (p->placed && !p->target[1] && dup3(p->fd, root, O_CLOEXEC) < 0)
		return err_set(e, errno, "make it the root");
	return 0;
}

int tree_mount_place(struct tree *tree, struct tree_mount *p, int root, struct err *e)
{
	return place(tree, p, root, e) < 0 ? err_wrap(e, "mount %s", p->target) : 0;
}
