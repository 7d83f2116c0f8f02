#include "session/sockets/localhost.h"

#include "base/fd.h"

enum { BACKLOG = 128 };

void localhost_addresses(unsigned short port, union address out[LOOPBACKS])
{
	address_parse("127.0.0.1", port, &out[0]);
	address_parse("::1", port, &out[1]);
}

/* Writes the port that it got to *port. */
static int bind_one(size_t which, unsigned short *port)
{
	union address all[LOOPBACKS], *at = &all[which];

	localhost_addresses(*port, all);
	AUTO_FD int fd = socket(at->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, &at->any, address_size(at)) < 0 ||
	    getsockname(fd, &at->any, &(socklen_t){ sizeof *at }) < 0)
		return -1;
	*port = (unsigned short)address_port(at);
	return fd_take(&fd);
}

bool localhost_is_taken(unsigned short port)
{
	for (size_t i = 0; i < LOOPBACKS; i++) {
		AUTO_FD int fd = bind_one(i, &port);

		if (fd < 0 && (errno == EADDRINUSE || errno == EACCES))
			return true;
	}
	return false;
}

/* A host may lack IPv6. But if another program has ::1, "localhost" would lead to that one. */
int localhost_listen(unsigned short *port, int fds[LOOPBACKS], struct err *e)
{
	fds[0] = fds[1] = -1;
	for (size_t i = 0; i < LOOPBACKS; i++) {
		fds[i] = bind_one(i, port);
		if (fds[i] < 0 && i > 0 && errno != EADDRINUSE)
			continue;
		if (fds[i] < 0 || listen(fds[i], BACKLOG) < 0) {
			fd_drop(&fds[0]);
			fd_drop(&fds[1]);
			return err_set(e, errno, "listen on port %u of this machine", *port);
		}
	}
	return 0;
}
