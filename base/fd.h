/* Descriptors. Every one is opened O_CLOEXEC, because cleanups do not run on exec. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <sys/types.h>
#include <unistd.h>

enum { FD_PASS_MAX = 16 };

/* Closes *fd unless it is negative, and leaves -1 there. Keeps errno. */
static inline void fd_drop(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}
#define AUTO_FD __attribute__((cleanup(fd_drop)))

static inline int fd_take(int *fd)
{
	int kept = *fd;

	*fd = -1;
	return kept;
}

/* The rest fail with -1 and errno, as system calls do, and retry on EINTR. */

/* Writes everything, waiting if fd is non-blocking. */
int fd_write_all(int fd, const void *bytes, size_t size);

/* Reads until size bytes or the end, waiting if fd is non-blocking. Returns the count. */
ssize_t fd_read_full(int fd, void *bytes, size_t size);

int fd_nonblock(int fd);

/* A pipe, and a pair of connected Unix stream sockets. */
int fd_pipe(int *read_end, int *write_end);
int fd_pair(int *one, int *other);

/* Waits for poll events. Returns those that came, or 0 after timeout_ms (-1: never). */
int fd_wait(int fd, short events, int timeout_ms);

/* Closes every descriptor above 2 that is not in keep. */
void fd_close_others(const int *keep, size_t count);

/* One sendmsg with up to FD_PASS_MAX descriptors. Never raises SIGPIPE. */
ssize_t fd_send(int sock, const void *bytes, size_t size, const int *fds, size_t count);

/* One recvmsg. *count is the room in fds before, and how many came after; extras are closed. */
ssize_t fd_receive(int sock, void *bytes, size_t size, int *fds, size_t *count);

/* The same, but never waits, and leaves the message and its descriptors in the queue. */
ssize_t fd_peek(int sock, void *bytes, size_t size, int *fds, size_t *count);
