#include "base/flush.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"

enum { SINGLY_MAX = 128 };

void flush_start(int fd)
{
	sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

int flush_write_out(int fd)
{
	return sync_file_range(fd, 0, 0,
			       SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
				       SYNC_FILE_RANGE_WAIT_AFTER);
}

void flush_add(struct dict *paths, const char *path)
{
	AUTO_FREE char *parent = paths_parent(path);

	dict_add(paths, *path ? path : ".");
	dict_add(paths, parent);
}

static int open_plain(int dir, const char *path)
{
	struct stat st;

	errno = 0;
	if (fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !(S_ISREG(st.st_mode) || S_ISDIR(st.st_mode)))
		return -1;
	return file_open_beneath(dir, path, O_RDONLY, 0);
}

static bool is_shortage(int error)
{
	return error == EMFILE || error == ENFILE || error == ENOMEM;
}

/* All are set going before any is waited for, so that one commit of the journal serves them. */
static int flush_singly(int dir, const struct dict *paths, struct err *e)
{
	DICT_FOREACH (path, paths) {
		AUTO_FD int fd = open_plain(dir, path->key);

		if (fd >= 0)
			flush_start(fd);
	}
	DICT_FOREACH (path, paths) {
		AUTO_FD int fd = open_plain(dir, path->key);

		/* Some filesystems cannot flush a directory. */
		if (fd < 0 ? is_shortage(errno) : fsync(fd) < 0 && errno != EINVAL)
			return err_set(e, errno, "flush %s to the disk", path->key);
	}
	return 0;
}

int flush_paths(int dir, const struct dict *paths, struct err *e)
{
	AUTO_FD int top = paths->count > SINGLY_MAX ? open_plain(dir, ".") : -1;

	if (top < 0)
		return flush_singly(dir, paths, e);
	return syncfs(top) < 0 ? err_set(e, errno, "flush the files to the disk") : 0;
}

static void add_below(int dir, const char *path, struct dict *paths)
{
	AUTO_FD int fd = dir_open_beneath(dir, path);
	AUTO_STRV struct strv names = { 0 };

	dict_add(paths, path);
	if (fd >= 0)
		dir_list(fd, &names);
	for (size_t i = 0; i < names.count && paths->count <= SINGLY_MAX; i++) {
		AUTO_FREE char *below = xasprintf("%s/%s", path, names.items[i]);

		add_below(dir, below, paths);
	}
}

int flush_tree(const char *path, struct err *e)
{
	AUTO_FD int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_DICT struct dict paths = { 0 };

	if (dir < 0)
		return is_shortage(errno) ? err_set(e, errno, "open %s", path) : 0;
	add_below(dir, ".", &paths);
	return flush_paths(dir, &paths, e);
}
