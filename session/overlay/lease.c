#include "session/overlay/lease.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/paths.h"
#include "base/unix.h"
#include "session/overlay/overlay.h"

#define PROGRAM "bellglass-lower"

enum { PATIENCE_MS = 60000, RECHECK_MS = 10, STARTS_MAX = 3 };

/* Like a helper, it knows nothing of the caller's environment. Unlike one, it can outlive it. */
static _Noreturn void become_server(char *const argv[], const int given[2])
{
	static const char *const kept[] = { "LD_LIBRARY_PATH", "ASAN_OPTIONS", "UBSAN_OPTIONS" };
	struct strv all = { 0 }, env = { 0 };
	int listener = fcntl(given[0], F_DUPFD_CLOEXEC, LEASE_LOCK + 1);
	int lock = fcntl(given[1], F_DUPFD_CLOEXEC, LEASE_LOCK + 1);

	if (getenv(kept[0]))
		child_environment(NULL, &all);
	for (size_t i = 0; i < COUNT(kept); i++)
		strv_setenv(&env, kept[i], i ? getenv(kept[i]) : strv_getenv(&all, kept[i]));
	if (setsid() >= 0 && dup2(listener, LEASE_LISTENER) >= 0 && dup2(lock, LEASE_LOCK) >= 0 &&
	    fork() == 0)
		child_exec(argv[0], argv, env.items ? env.items : (char *[]){ NULL });
	_exit(0);
}

/* Returns a connection, which is made first, so that the server never waits for one in vain. */
static int start_server(const char *upper, const char *store, const char *socket, int lock,
			struct err *e)
{
	AUTO_FREE char *program = paths_program(PROGRAM, e);

	if (!program)
		return -1;
	AUTO_FD int listener = unix_listen(socket);
	AUTO_FD int server = listener < 0 ? -1 : unix_connect(socket);
	int given[] = { listener, lock };

	if (server < 0)
		return err_set(e, errno, "listen at %s", socket);
	pid_t pid = child_fork(PROGRAM, given, COUNT(given), e);

	if (pid == 0)
		become_server((char *[]){ program, (char *)upper, (char *)store, NULL }, given);
	if (pid < 0)
		return -1;
	child_wait(pid, -1);
	return fd_take(&server);
}

/* Returns 0 if the server has ended instead. */
static int receive(struct lease *l, int64_t deadline, struct err *e)
{
	struct err said = { 0 };
	size_t count = 1;

	if (fd_wait(l->server, POLLIN, clock_left(deadline)) <= 0 ||
	    fd_receive(l->server, &said, sizeof said, &l->mount, &count) != sizeof said)
		return 0;
	said.text[sizeof said.text - 1] = '\0';
	return count ? 1 : err_set(e, 0, "%s", said.text);
}

int lease_take(struct lease *l, const char *upper, const char *store, struct err *e)
{
	AUTO_FREE char *socket = xasprintf("%s" OVERLAY_LOWER "/socket", upper);
	AUTO_FREE char *lock_path = xasprintf("%s" OVERLAY_LOWER "/lock", upper);
	int64_t deadline = clock_ms() + PATIENCE_MS;

	for (int starts = 0; starts < STARTS_MAX && clock_left(deadline);) {
		AUTO_FD int lock = file_lock(AT_FDCWD, lock_path, LOCK_EX | LOCK_NB, e);

		if (lock < 0 && e->code != EWOULDBLOCK)
			return -1;
		if (lock >= 0 && !store)
			return err_set(e, 0, "its files are not mounted");
		starts += lock >= 0;
		l->server = lock < 0 ? unix_connect(socket)
				     : start_server(upper, store, socket, lock, e);
		if (l->server < 0 && lock >= 0)
			return -1;
		fd_drop(&lock);
		*e = (struct err){ 0 };
		int got = l->server < 0 ? 0 : receive(l, deadline, e);

		if (got > 0)
			return 0;
		lease_drop(l);
		if (got < 0)
			return -1;
		poll(NULL, 0, RECHECK_MS); /* The one that has the lock is starting, or ending. */
	}
	return err_set(e, 0, PROGRAM " does not answer");
}

/* The server goes last, because whoever does has to wait for the disk. */
void lease_drop(struct lease *l)
{
	fd_drop(&l->mount);
	fd_drop(&l->server);
}
