/* The mover. Whoever asks it may have been taken over. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/jail_move.h"
#include "base/mem.h"
#include "base/paths.h"

/* They are held open because Landlock, too, follows a directory that is renamed. */
struct tops {
	int *fds;
	size_t count;
};

static bool locate(int fd, char path[PATH_MAX])
{
	ssize_t n = readlink(fd_path(fd).text, path, PATH_MAX);

	if (n <= 0 || n == PATH_MAX)
		return false;
	path[n] = '\0';
	return true;
}

static bool share_mount(int one, int other)
{
	struct statx a, b;

	return statx(one, "", AT_EMPTY_PATH, STATX_MNT_ID, &a) == 0 &&
	       statx(other, "", AT_EMPTY_PATH, STATX_MNT_ID, &b) == 0 &&
	       a.stx_mask & b.stx_mask & STATX_MNT_ID && a.stx_mnt_id == b.stx_mnt_id;
}

/*
 * A path proves something only within one mount: a detached one, as a shared staged tree's, calls
 * its own root "/". So fd's mount must be met on the way down from the top.
 */
static bool lies_in(int top, int fd)
{
	char above[PATH_MAX], path[PATH_MAX];
	AUTO_FD int at = -1;

	if (!locate(top, above) || !locate(fd, path) || !paths_within(path, above))
		return false;
	for (char *rest = path + strlen(above); !share_mount(at < 0 ? top : at, fd);) {
		AUTO_FD int parent = at;

		rest += strspn(rest, "/");
		const char *name = strsep(&rest, "/");

		at = openat(parent < 0 ? top : parent, name, JAIL_MOVER_OPEN);
		if (at < 0 || !rest)
			return at >= 0 && share_mount(at, fd);
	}
	return true;
}

/* The answer holds until the act, since the jail can move nothing out but through this process. */
static bool writable(const struct tops *tops, int fd)
{
	for (size_t i = 0; i < tops->count; i++)
		if (lies_in(tops->fds[i], fd))
			return true;
	return false;
}

static bool is_name(const char text[NAME_MAX + 1])
{
	return memchr(text, '\0', NAME_MAX + 1) && !strchr(text, '/');
}

static int carry_out(const struct tops *tops, const struct jail_move *m, int from, int to)
{
	if (!is_name(m->from) || !is_name(m->to) || !writable(tops, from) || !writable(tops, to))
		return EXDEV;
	int result = m->is_link ? linkat(AT_FDCWD, fd_path(from).text, to, m->to, AT_SYMLINK_FOLLOW)
				: renameat2(from, m->from, to, m->to, m->flags);

	return result < 0 ? errno : 0;
}

static bool serve(const struct tops *tops, int sock)
{
	struct jail_move move;
	int fds[2] = { -1, -1 };
	size_t count = COUNT(fds);
	ssize_t size = fd_receive(sock, &move, sizeof move, fds, &count);
	AUTO_FD int from = fds[0], to = fds[1];

	if (size != sizeof move || count != COUNT(fds))
		return false;
	int error = carry_out(tops, &move, from, to);

	return fd_write_all(sock, &error, sizeof error) == 0;
}

/* Before the fork, because a path may lead through one of the descriptors that the child closes. */
static void open_tops(struct tops *tops, const char *const *paths)
{
	size_t most = 0;

	while (paths[most])
		most++;
	tops->fds = xcalloc(most + 1, sizeof *tops->fds);
	for (; *paths; paths++)
		if ((tops->fds[tops->count] = open(*paths, O_PATH | O_CLOEXEC)) >= 0)
			tops->count++;
}

static void close_tops(struct tops *tops)
{
	while (tops->count)
		fd_drop(&tops->fds[--tops->count]);
	free(tops->fds);
}

int jail_mover_start(const struct jail *jail, int (*confine)(const struct jail *, struct err *),
		     struct err *e)
{
	__attribute__((cleanup(close_tops))) struct tops tops = { 0 };
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return err_set(e, errno, "make a socket pair");
	AUTO_FD int ours = pair[0], theirs = pair[1];

	open_tops(&tops, jail->write);
	tops.fds[tops.count] = theirs;
	pid_t pid = child_fork("bellglass-mover", tops.fds, tops.count + 1, e);

	if (pid < 0)
		return -1;
	if (pid == 0) {
		if (confine(jail, e) == 0)
			*e = (struct err){ 0 };
		if (fd_write_all(theirs, e, sizeof *e) == 0 && !e->text[0])
			while (serve(&tops, theirs))
				continue;
		_exit(0);
	}
	fd_drop(&theirs);
	if (fd_read_full(ours, e, sizeof *e) != sizeof *e)
		return err_set(e, 0, "the jail's mover did not start");
	return e->text[0] ? -1 : fd_take(&ours);
}
