#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/units.h"

enum { READ_STEP = 16384, TREE_DEPTH_MAX = 128, RACE_TRIES = 16 };

int file_slurp(int fd, const char *what, size_t max, struct buf *out, struct err *e)
{
	for (size_t total = 0;;) {
		ssize_t n = fd_read_full(fd, buf_reserve(out, READ_STEP), READ_STEP);

		buf_resize(out, out->len + (n > 0 ? (size_t)n : 0));
		if (n < 0)
			return err_set(e, errno, "read %s", what);
		total += (size_t)n;
		if (total > max) {
			err_set(e, 0, "%s is larger than the limit of %s", what,
				units_show_size((int64_t)max).text);
			e->code = EFBIG;
			return -1;
		}
		if (n < READ_STEP)
			return 0;
	}
}

int file_read(int dir, const char *name, size_t max, struct buf *out, struct err *e)
{
	AUTO_FD int fd = openat(dir, name, O_RDONLY | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? err_set(e, errno, "open %s", name) : file_slurp(fd, name, max, out, e);
}

static int open_resolving(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
	struct open_how how = {
		.flags = (unsigned)(flags | O_CLOEXEC |
				    (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
		.mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? mode : 0,
		.resolve = resolve | RESOLVE_NO_SYMLINKS,
	};
	int fd, tries = 0;

	/* EAGAIN: a rename raced with the walk. */
	do
		fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
	while (fd < 0 && (errno == EAGAIN || errno == EINTR) && ++tries < RACE_TRIES);
	return fd;
}

int file_open_beneath(int dir, const char *path, int flags, mode_t mode)
{
	return open_resolving(dir, path, flags, mode, RESOLVE_BENEATH);
}

int file_read_beneath(int dir, const char *path, size_t max, struct buf *out, struct err *e)
{
	AUTO_FD int fd = file_open_beneath(dir, path, O_RDONLY, 0);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return err_set(e, errno, "open %s", path);
	if (!S_ISREG(st.st_mode))
		return err_set(e, 0, "%s is not a regular file", path);
	return file_slurp(fd, path, max, out, e);
}

static int sync_parent(int dir, const char *name)
{
	AUTO_FREE char *parent = paths_parent(name);
	AUTO_FD int fd = openat(dir, parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? -1 : fsync(fd);
}

int file_replace(int dir, const char *name, const void *bytes, size_t size, bool durable,
		 struct err *e)
{
	AUTO_FREE char *temporary = xasprintf("%s.%d.tmp", name, gettid());

	unlinkat(dir, temporary, 0); /* Left by a crashed process that had this id. */
	AUTO_FD int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || fd_write_all(fd, bytes, size) < 0 || (durable && fsync(fd) < 0) ||
	    renameat(dir, temporary, dir, name) < 0) {
		err_set(e, errno, "write %s", name);
		unlinkat(dir, temporary, 0);
		return -1;
	}
	return durable && sync_parent(dir, name) < 0 ? err_set(e, errno, "sync %s", name) : 0;
}

int file_poke(int dir, const char *name, const char *text, struct err *e)
{
	AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		return err_set(e, errno, "write %s", name);
	return 0;
}

int file_make_dirs(int dir, const char *path, mode_t mode, struct err *e)
{
	if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno == ENOENT && strchr(path, '/')) {
		AUTO_FREE char *parent = paths_parent(path);

		if (file_make_dirs(dir, parent, mode, e) < 0)
			return -1;
		if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
			return 0;
	}
	return err_set(e, errno, "make directory %s", path);
}

/* Opens a directory so that it can be emptied, whatever mode it was left with. */
static int open_to_empty(int dir, const char *name)
{
	AUTO_FD int at = open_resolving(dir, name, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_XDEV);
	struct stat st;
	char self[32];

	if (at < 0 || fstat(at, &st) < 0)
		return -1;
	snprintf(self, sizeof self, "/proc/self/fd/%d", at);
	if ((st.st_mode & S_IRWXU) != S_IRWXU)
		chmod(self, S_IRWXU);
	return openat(at, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct removal {
	int top;         /* The tree's own directory. */
	unsigned lifted; /* How many subtrees were moved there for being too deep. */
};

static int remove_entry(struct removal *r, int dir, const char *name, int depth);

/* Takes fd. */
static int remove_entries(struct removal *r, int fd, int depth)
{
	DIR *list = fdopendir(fd);
	struct dirent *entry;
	int failure = 0;

	if (!list) {
		fd_drop(&fd);
		return -1;
	}
	rewinddir(list);
	while ((entry = readdir(list)))
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    remove_entry(r, fd, entry->d_name, depth) < 0)
			failure = errno;
	closedir(list);
	errno = failure;
	return failure ? -1 : 0;
}

static int remove_entry(struct removal *r, int dir, const char *name, int depth)
{
	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return -1;
	AUTO_FD int fd = open_to_empty(dir, name);
	if (fd < 0)
		return -1;
	if (depth >= TREE_DEPTH_MAX) {
		AUTO_FREE char *lifted = xasprintf(".deep.%d.%u", getpid(), r->lifted++);

		return renameat(dir, name, r->top, lifted);
	}
	if (remove_entries(r, fd_take(&fd), depth + 1) < 0)
		return -1;
	return unlinkat(dir, name, AT_REMOVEDIR);
}

int file_remove_tree(int dir, const char *name, struct err *e)
{
	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return err_set(e, errno, "remove %s", name);

	AUTO_FREE char *up = paths_parent(name);
	AUTO_FD int parent = openat(dir, up, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_FD int top = parent < 0 ? -1 : open_to_empty(parent, paths_last(name));
	struct removal r = { .top = top };
	unsigned before;

	do {
		before = r.lifted;
		if (top < 0 || remove_entries(&r, fcntl(top, F_DUPFD_CLOEXEC, 3), 0) < 0)
			return err_set(e, errno, "remove %s", name);
	} while (r.lifted != before);
	return unlinkat(dir, name, AT_REMOVEDIR) < 0 ? err_set(e, errno, "remove %s", name) : 0;
}

int file_lock(int dir, const char *name, int how, struct err *e)
{
	AUTO_FD int fd = openat(dir, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_set(e, errno, "open lock %s", name);
	if (TEMP_FAILURE_RETRY(flock(fd, how)) < 0)
		return err_set(e, errno, "lock %s", name);
	return fd_take(&fd);
}
