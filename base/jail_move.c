/* The jailed side of the mover. The definitions are weak so that a test can put in its own. */
#include "base/jail_move.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/fd.h"

#define STANDS_IN __attribute__((weak))

/* libc's signatures leave no other place for these. */
static int mover = -1;
static pthread_mutex_t asking = PTHREAD_MUTEX_INITIALIZER;

void jail_move_through(int sock)
{
	mover = sock;
}

/* The kernel has just looked this path up, so it is known to be well formed and short enough. */
static int open_parent(int dir, const char *path, char name[NAME_MAX + 1])
{
	char parent[PATH_MAX + 1];
	int end = (int)strlen(path);

	while (end > 0 && path[end - 1] == '/')
		end--;
	int start = end;

	while (start > 0 && path[start - 1] != '/')
		start--;
	snprintf(name, NAME_MAX + 1, "%.*s", end - start, path + start);
	snprintf(parent, sizeof parent, "%.*s.", start, path);
	return openat(dir, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int ask(struct jail_move *move, int from, int to_dir, const char *to)
{
	AUTO_FD int parent = from < 0 ? -1 : open_parent(to_dir, to, move->to);
	int error = EXDEV;

	if (parent < 0)
		return -1;
	pthread_mutex_lock(&asking);
	/* Without its mover a helper cannot do its job, and its parent knows how to replace it. */
	if (fd_send(mover, move, sizeof *move, (int[]){ from, parent }, 2) < 0 ||
	    fd_read_full(mover, &error, sizeof error) != sizeof error)
		_exit(125);
	pthread_mutex_unlock(&asking);
	errno = error;
	return error ? -1 : 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc has reserved names. */
STANDS_IN int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	int result = (int)syscall(SYS_renameat2, from_dir, from, to_dir, to, flags);

	if (result == 0 || errno != EXDEV || mover < 0)
		return result;
	struct jail_move move = { .flags = flags };
	AUTO_FD int parent = open_parent(from_dir, from, move.from);

	return ask(&move, parent, to_dir, to);
}

STANDS_IN int linkat(int from_dir, const char *from, int to_dir, const char *to, int flags)
{
	int result = (int)syscall(SYS_linkat, from_dir, from, to_dir, to, flags);

	if (result == 0 || errno != EXDEV || mover < 0)
		return result;
	int follow = flags & AT_SYMLINK_FOLLOW ? 0 : O_NOFOLLOW;
	AUTO_FD int file = *from ? openat(from_dir, from, O_PATH | O_CLOEXEC | follow) : -1;

	return ask(&(struct jail_move){ .is_link = 1 }, *from ? file : from_dir, to_dir, to);
}

STANDS_IN int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return renameat2(from_dir, from, to_dir, to, 0);
}

STANDS_IN int rename(const char *from, const char *to)
{
	return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
}

STANDS_IN int link(const char *from, const char *to)
{
	return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
