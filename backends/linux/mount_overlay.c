/* A writable layer over a read-only mount, in memory or kept on the host. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "backends/linux/mount_tree.h"
#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

enum { MERGE_DEPTH_MAX = 128 };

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

/*
 * Without an attribute to mark it, a lower directory cannot be removed. Before Linux 6.6 a tmpfs
 * has only the trusted ones, which are the host's root's.
 */
static bool has_only_trusted_attributes(const char *work)
{
	return getxattr(work, "user.probe", NULL, 0) < 0 && errno == EOPNOTSUPP &&
	       setxattr(work, "trusted.probe", "", 0, 0) == 0;
}

static int overlay(const char *lower, const char *upper, const char *work, bool trusted)
{
	const char *marks = trusted ? NULL : "userxattr";
	const char *options[] = { "lowerdir", lower, "upperdir", upper, "workdir",
				  work,       marks, NULL,       NULL };

	return tree_mount_new_filesystem("overlay", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

static bool is_opaque(int dir)
{
	char value;

	return dir >= 0 && fgetxattr(dir, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

/* One directory in each layer. `image` is -1 where nothing of the image shows through. */
struct stack {
	int upper, lower, image, depth;
};

static void merge(const struct stack *in, const char *name);

static void merge_entries(const struct stack *in)
{
	AUTO_STRV struct strv names = { 0 };

	dir_list(in->upper, &names);
	for (size_t i = 0; i < names.count; i++)
		merge(in, names.items[i]);
}

/* A whiteout with nothing left to hide must go, or it would be listed as a file. */
static void move_down(const struct stack *in, const char *name, const struct stat *st)
{
	if (file_remove_tree(in->lower, name, &(struct err){ 0 }) < 0)
		return;
	if (S_ISCHR(st->st_mode) && faccessat(in->image, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
		unlinkat(in->upper, name, 0);
	else
		renameat(in->upper, name, in->lower, name);
}

/* The layers together show the same after each step, so a merge that is cut short loses nothing. */
static void merge(const struct stack *in, const char *name)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	AUTO_FD int from = openat(in->upper, name, flags);
	struct stat st;

	if (fstatat(in->upper, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (from < 0 && S_ISDIR(st.st_mode)))
		return;
	if (from < 0 || is_opaque(from) ||
	    (faccessat(in->lower, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)) {
		move_down(in, name, &st);
		return;
	}
	AUTO_FD int to = openat(in->lower, name, flags);
	AUTO_FD int image = is_opaque(to) ? -1 : openat(in->image, name, flags);

	if (to < 0 || in->depth == MERGE_DEPTH_MAX)
		return;
	merge_entries(&(struct stack){ from, to, image, in->depth + 1 });
	if (fchown(to, st.st_uid, st.st_gid) == 0 && fchmod(to, st.st_mode & 01777) == 0)
		unlinkat(in->upper, name, AT_REMOVEDIR);
}

/* `upper` and `work` are in memory, for a session that may not write the kept layer. */
static int overlay_kept(const struct tree *tree, const char *image, const char *upper,
			const char *work)
{
	AUTO_FREE char *at = xasprintf("%s/kept", tree->layers);
	AUTO_FREE char *lowers = xasprintf("%s/lower:%s", at, image);
	AUTO_FREE char *kept_upper = xasprintf("%s/upper", at),
		       *kept_work = xasprintf("%s/work", at);

	if (mkdir(at, 0755) < 0 ||
	    move_mount(tree->kept.fd, "", AT_FDCWD, at, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return -1;
	if (tree->layer->alone) {
		AUTO_FD int from = openat(tree->kept.fd, "upper", O_RDONLY | O_CLOEXEC);
		AUTO_FD int to = openat(tree->kept.fd, "lower", O_RDONLY | O_CLOEXEC);
		AUTO_FD int base = open(image, O_PATH | O_CLOEXEC);

		if (from < 0 || to < 0 || base < 0)
			return -1;
		merge_entries(&(struct stack){ from, to, base, 0 });
		flock(tree->layer->readers, LOCK_SH);
	}
	return tree->layer->writer < 0 ? overlay(lowers, upper, work, false)
				       : overlay(lowers, kept_upper, kept_work, false);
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
	if (tree->layer && !p->target[1])
		return p->fd = overlay_kept(tree, lower, upper, work);
	open_up(lower, upper);
	p->fd = overlay(lower, upper, work, has_only_trusted_attributes(work));
	if (p->fd >= 0 || p->role != ROLE_SYSTEM)
		return p->fd;
	/* Overlayfs refuses some directories, such as a container's /etc. Those stay read-only. */
	p->kind = TREE_RO;
	p->fd = open_tree(below, "",
			  OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
	return p->fd;
}
