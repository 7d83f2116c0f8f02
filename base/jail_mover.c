/* The mover. Whoever asks it may have been taken over. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/child.h"
#include "base/fd.h"
#include "base/fd_path.h"
#include "base/jail_move.h"
#include "base/mem.h"
#include "base/paths.h"

/* They are held open because Landlock, too, follows a directory that is renamed. */
struct tops {
	int *fds;
	size_t count, room;
};

static bool locate(int fd, char path[PATH_MAX])
{
	ssize_t n = readlink(fd_path(fd).text, path, PATH_MAX);

	if (n <= 0 || n == PATH_MAX)
		return false;
	path[n] = '\0';
	return true;
}

/* The answer holds until the act, since the jail can move nothing out but through this process. */
static bool writable(const struct tops *tops, int fd)
{
	char path[PATH_MAX], top[PATH_MAX];

	if (!locate(fd, path))
		return false;
	for (size_t i = 0; i < tops->count; i++)
		if (locate(tops->fds[i], top) && paths_within(path, top))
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

static _Noreturn void run(const struct jail *jail,
			  int (*confine)(const struct jail *, struct err *), int sock)
{
	struct tops tops = { 0 };
	struct err e = { 0 };

	for (size_t i = 0; jail->write[i]; i++) {
		tops.fds = xgrow(tops.fds, &tops.room, tops.count, sizeof *tops.fds);
		tops.fds[tops.count++] = open(jail->write[i], O_PATH | O_CLOEXEC);
	}
	if (confine(jail, &e) == 0)
		e.text[0] = '\0';
	if (fd_write_all(sock, &e, sizeof e) == 0 && !e.text[0])
		while (serve(&tops, sock))
			continue;
	_exit(0);
}

int jail_mover_start(const struct jail *jail, int (*confine)(const struct jail *, struct err *),
		     struct err *e)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return err_set(e, errno, "make a socket pair");
	AUTO_FD int ours = pair[0], theirs = pair[1];
	pid_t pid = child_fork("bellglass-mover", &theirs, 1, e);

	if (pid < 0)
		return -1;
	if (pid == 0)
		run(jail, confine, theirs);
	fd_drop(&theirs);
	if (fd_read_full(ours, e, sizeof *e) != sizeof *e)
		return err_set(e, 0, "the jail's mover did not start");
	return e->text[0] ? -1 : fd_take(&ours);
}
