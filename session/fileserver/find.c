#include "session/fileserver/find.h"

#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/mem.h"
#include "base/paths_below.h"
#include "session/fileserver/files.h"
#include "session/overlay/overlay.h"

void found_free(struct found *f)
{
	free(f->path);
	fd_drop(&f->own);
	*f = (struct found)FOUND_NONE;
}

static struct timespec time_of(struct statx_timestamp t)
{
	return (struct timespec){ t.tv_sec, t.tv_nsec };
}

/* The time of birth tells apart two files that got the same inode number. */
static uint64_t id_of(const struct statx *x, const struct stat *st)
{
	uint64_t id = inodes_mix(inodes_mix(st->st_mode & S_IFMT, st->st_dev), st->st_ino);

	if (x->stx_mask & STATX_BTIME && !overlay_is_lower(st->st_ino))
		id = inodes_mix(inodes_mix(id, (uint64_t)x->stx_btime.tv_sec),
				x->stx_btime.tv_nsec);
	return id > NODE_ROOT ? id : id + NODE_ROOT + 1;
}

int find_stat(const struct server *s, int dir, const char *name, struct stat *st, uint64_t *id)
{
	struct statx x;

	*st = (struct stat){ 0 };
	*id = 0;
	if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME,
		  &x) < 0)
		return errno;
	*st = (struct stat){ .st_dev = makedev(x.stx_dev_major, x.stx_dev_minor),
			     .st_rdev = makedev(x.stx_rdev_major, x.stx_rdev_minor),
			     .st_ino = x.stx_ino,
			     .st_mode = x.stx_mode,
			     .st_nlink = x.stx_nlink,
			     .st_uid = x.stx_uid,
			     .st_gid = x.stx_gid,
			     .st_size = (off_t)x.stx_size,
			     .st_blksize = (blksize_t)x.stx_blksize,
			     .st_blocks = (blkcnt_t)x.stx_blocks,
			     .st_atim = time_of(x.stx_atime),
			     .st_mtim = time_of(x.stx_mtime),
			     .st_ctim = time_of(x.stx_ctime) };
	*id = id_of(&x, st);
	if (*id == s->top_id)
		*id = NODE_ROOT;
	return 0;
}

/* The host may have put a FIFO where a file was, so nothing blocks. */
static int open_below(int root, const char *path, int flags)
{
	struct open_how how = {
		.flags = (unsigned)(flags | O_NOFOLLOW | O_CLOEXEC |
				    (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
		.resolve = RESOLVE_NO_SYMLINKS,
	};
	bool far = strlen(path) >= PATH_MAX;
	AUTO_FD int near = far ? dir_open_parent(root, path, &path) : -1;

	if (far && near < 0)
		return -1;
	return (int)syscall(SYS_openat2, far ? near : root, *path ? path : ".", &how, sizeof how);
}

static int open_by_name(struct server *s, int flags, struct found *f)
{
	f->file.path = f->path = inodes_path(&s->inodes, f->node, NULL);
	if (!f->path)
		return ESTALE;
	f->file.fd = f->own = open_below(s->root, f->path, flags);
	if (f->own < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ? ESTALE : errno;
	int error = find_again(s, f);

	return error ? error : f->id == f->node->id ? 0 : ESTALE;
}

/* A file with several names may have lost only the one that was tried. */
static int open_by_names(struct server *s, int flags, struct found *f)
{
	int error;

	while ((error = open_by_name(s, flags, f)) == ESTALE && f->node->names &&
	       f->node->names->alias) {
		inodes_name(&s->inodes, f->node->names->parent, f->node->names->name, NULL);
		free(mem_take(&f->path));
		fd_drop(&f->own);
	}
	if (error == ESTALE && f->path) {
		free(s->contested);
		s->contested = xstrdup(f->path);
	}
	return error;
}

static bool is_at(const struct server *s, const char *path, uint64_t id, struct stat *st)
{
	bool far = path && strlen(path) >= PATH_MAX;
	AUTO_FD int near = far ? dir_open_parent(s->root, path, &path) : -1;
	uint64_t there;

	return path && find_stat(s, far ? near : s->root, path, st, &there) == 0 && there == id;
}

/* Where the kernel says that an open file now is, if that is in the tree. */
static char *moved_to(const struct server *s, int fd)
{
	char top[PATH_MAX] = "", path[PATH_MAX] = "";

	if (readlink(fd_path(s->root).text, top, sizeof top - 1) < 0 ||
	    readlink(fd_path(fd).text, path, sizeof path - 1) < 0 || !paths_below(path, top))
		return NULL;
	return xstrdup(paths_below(path, top));
}

/* The guard judges by path, so the one that the kernel knows is checked first. */
static int locate_open(struct server *s, int fd, struct found *f)
{
	f->file.fd = fd;
	f->id = f->node->id;
	f->file.path = f->path = inodes_path(&s->inodes, f->node, NULL);
	if (!f->node->open->unborn && is_at(s, f->path, f->id, &f->file.st))
		return 0;
	if (!f->node->open->unborn) {
		free(f->path);
		f->path = moved_to(s, fd);
		if (!is_at(s, f->path, f->id, &f->file.st))
			free(mem_take(&f->path));
		f->file.path = f->path;
	}
	return find_again(s, f);
}

int find_node(struct server *s, fuse_ino_t id, struct found *out)
{
	out->node = inodes_get(&s->inodes, id);
	if (!out->node)
		return ESTALE;
	int fd = files_any(out->node);

	return fd >= 0 ? locate_open(s, fd, out) : open_by_names(s, O_PATH, out);
}

int find_open(struct server *s, fuse_ino_t id, int flags, struct found *out)
{
	struct inode *node = out->node = inodes_get(&s->inodes, id);
	int error = node ? open_by_names(s, flags, out) : ESTALE;

	/* While it has a name, a lookup would find what the host has put there since. */
	if (error != ESTALE || !node || files_any(node) < 0 ||
	    (out->path && node != s->kept && !node->open->unborn))
		return error;
	found_free(out);
	error = find_node(s, id, out);
	if (error)
		return error;
	out->file.fd = out->own = open(fd_path(out->file.fd).text, flags | O_CLOEXEC);
	return out->own < 0 ? errno : 0;
}

/* Requests come in runs for one directory, so the last stays open. */
static int enter_directory(struct server *s, struct inode *node)
{
	AUTO_FOUND struct found dir = FOUND_NONE;

	if (s->directory_id == node->id) {
		AUTO_FREE char *path = inodes_path(&s->inodes, node, NULL);

		if (node->id == NODE_ROOT || is_at(s, path, node->id, &dir.file.st))
			return 0;
	}
	dir.node = node;
	int error = open_by_name(s, O_PATH | O_DIRECTORY, &dir);

	if (error)
		return error;
	if (s->directory_id)
		close(s->directory);
	s->directory = fd_take(&dir.own);
	s->directory_id = node->id;
	return 0;
}

int find_name(struct server *s, fuse_ino_t parent, const char *name, struct found *out)
{
	out->parent = inodes_get(&s->inodes, parent);
	if (!out->parent)
		return ESTALE;
	if (strlen(name) > NAME_MAX)
		return ENAMETOOLONG;
	if (strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || !*name)
		return EINVAL;
	int error = enter_directory(s, out->parent);

	if (error)
		return error;
	out->dir = s->directory;
	out->name = name;
	out->node = inodes_child(&s->inodes, out->parent, name);
	out->file.path = out->path = inodes_path(&s->inodes, out->parent, name);
	error = find_again(s, out);
	return error == ENOENT ? 0 : error;
}

int find_again(struct server *s, struct found *f)
{
	if (f->file.fd >= 0)
		return find_stat(s, f->file.fd, "", &f->file.st, &f->id);
	return find_stat(s, f->dir, f->name, &f->file.st, &f->id);
}
