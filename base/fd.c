#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/clock.h"

union rights {
	struct cmsghdr align;
	char space[CMSG_SPACE(FD_PASS_MAX * sizeof(int))];
};

int fd_write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

		if (n >= 0)
			done += (size_t)n;
		else if (errno != EAGAIN || fd_wait(fd, POLLOUT, -1) < 0)
			return -1;
	}
	return 0;
}

ssize_t fd_read_full(int fd, void *bytes, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, size - done));

		if (n == 0)
			break;
		if (n > 0)
			done += (size_t)n;
		else if (errno != EAGAIN || fd_wait(fd, POLLIN, -1) < 0)
			return -1;
	}
	return (ssize_t)done;
}

int fd_nonblock(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags < 0 ? -1 : fcntl(fd, F_SETFL, flags | O_NONBLOCK);
}

int fd_pipe(int *read_end, int *write_end)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	*read_end = ends[0];
	*write_end = ends[1];
	return 0;
}

int fd_pair(int *one, int *other)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return -1;
	*one = ends[0];
	*other = ends[1];
	return 0;
}

int fd_wait(int fd, short events, int timeout_ms)
{
	struct pollfd wanted = { .fd = fd, .events = events };
	int64_t deadline = clock_ms() + timeout_ms;
	int n;

	do
		n = poll(&wanted, 1, timeout_ms < 0 ? -1 : clock_left(deadline));
	while (n < 0 && errno == EINTR);
	return n <= 0 ? n : wanted.revents;
}

static void close_between(int first, int last)
{
	struct rlimit limit;

	if (first > last || close_range((unsigned)first, (unsigned)last, 0) == 0)
		return;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < (rlim_t)last)
		last = (int)limit.rlim_cur;
	for (int fd = last; fd >= first; fd--)
		close(fd);
}

void fd_close_others(const int *keep, size_t count)
{
	for (int from = 3;;) {
		int next = INT_MAX;

		for (size_t i = 0; i < count; i++)
			if (keep[i] >= from && keep[i] < next)
				next = keep[i];
		close_between(from, next - 1);
		if (next == INT_MAX)
			return;
		from = next + 1;
	}
}

ssize_t fd_send(int sock, const void *bytes, size_t size, const int *fds, size_t count)
{
	union rights rights = { .space = { 0 } };
	struct iovec data = { .iov_base = (void *)bytes, .iov_len = size };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };

	if (count > FD_PASS_MAX) {
		errno = ETOOMANYREFS;
		return -1;
	}
	if (count > 0) {
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(count * sizeof *fds);
		rights.align.cmsg_level = SOL_SOCKET;
		rights.align.cmsg_type = SCM_RIGHTS;
		rights.align.cmsg_len = CMSG_LEN(count * sizeof *fds);
		memcpy(rights.space + CMSG_LEN(0), fds, count * sizeof *fds);
	}
	return TEMP_FAILURE_RETRY(sendmsg(sock, &message, MSG_NOSIGNAL));
}

static ssize_t receive(int sock, void *bytes, size_t size, int *fds, size_t *count, int flags)
{
	union rights rights;
	struct iovec data = { .iov_base = bytes, .iov_len = size };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof rights,
	};
	size_t room = *count;
	ssize_t n = TEMP_FAILURE_RETRY(recvmsg(sock, &message, flags | MSG_CMSG_CLOEXEC));

	*count = 0;
	if (n < 0)
		return -1;
	for (struct cmsghdr *c = CMSG_FIRSTHDR(&message); c; c = CMSG_NXTHDR(&message, c)) {
		if (c->cmsg_level != SOL_SOCKET || c->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; CMSG_LEN(at) < c->cmsg_len; at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(c) + at, sizeof fd);
			if (*count < room)
				fds[(*count)++] = fd;
			else
				close(fd);
		}
	}
	return n;
}

ssize_t fd_receive(int sock, void *bytes, size_t size, int *fds, size_t *count)
{
	return receive(sock, bytes, size, fds, count, 0);
}

ssize_t fd_peek(int sock, void *bytes, size_t size, int *fds, size_t *count)
{
	return receive(sock, bytes, size, fds, count, MSG_PEEK | MSG_DONTWAIT);
}
