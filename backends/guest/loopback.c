/* Connections between the host and the guest's loopback. */
#include <libgen.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "backends/guest/init.h"
#include "base/fd.h"
#include "base/mem.h"

union address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
	struct sockaddr_un local;
};

static socklen_t loopback(int family, uint16_t port, union address *out)
{
	if (family == AF_INET) {
		out->v4 = (struct sockaddr_in){ .sin_family = AF_INET,
						.sin_port = htons(port),
						.sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
		return sizeof out->v4;
	}
	out->v6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					 .sin6_port = htons(port),
					 .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	return sizeof out->v6;
}

static int connect_family(int family, uint16_t port)
{
	AUTO_FD int sock = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval patience = { .tv_usec = 500000 }, none = { 0 };
	union address to;
	socklen_t size = loopback(family, port, &to);

	if (sock < 0)
		return -1;
	/* Loopback answers at once, unless the server's backlog is full. */
	setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
	if (connect(sock, &to.any, size) < 0)
		return -1;
	setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &none, sizeof none);
	return fd_take(&sock);
}

int loopback_connect(uint16_t port)
{
	int sock = connect_family(AF_INET, port), first = errno;

	if (sock < 0)
		sock = connect_family(AF_INET6, port);
	errno = first == EINPROGRESS ? ETIMEDOUT : first;
	return sock;
}

void loopback_dial(void *init, struct message *m)
{
	AUTO_FD int sock = loopback_connect(((struct guest_dial *)m->body)->port);

	channel_reply(((struct init *)init)->host, m->call,
		      MESSAGE(guest_dialled, sock < 0 ? errno : 0, { sock }));
}

static int open_forward(struct init *init, uint32_t id, const union address *at, socklen_t size)
{
	AUTO_FD int sock = socket(at->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (init->forward_count == FORWARDS_MAX)
		return EMFILE;
	if (sock < 0 || setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(sock, &at->any, size) < 0 || listen(sock, SOMAXCONN) < 0)
		return errno;
	init->forwards[init->forward_count++] = (struct forward){ id, fd_take(&sock) };
	return 0;
}

static int open_port(struct init *init, uint32_t id, uint16_t port)
{
	union address at;
	int error = open_forward(init, id, &at, loopback(AF_INET, port, &at));

	if (!error)
		open_forward(init, id, &at, loopback(AF_INET6, port, &at));
	return error;
}

static int open_path(struct init *init, uint32_t id, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	union address at = { .local.sun_family = AF_UNIX };
	size_t size = strlen(path);

	if (size >= sizeof at.local.sun_path)
		return ENAMETOOLONG;
	memcpy(at.local.sun_path, path, size);
	mkdir(dirname(copy), 0755);
	return open_forward(init, id, &at, sizeof at.local);
}

void loopback_listen(void *init, struct message *m)
{
	const struct guest_listen *order = m->body;
	int error = *order->path ? open_path(init, order->id, order->path)
				 : open_port(init, order->id, order->port);

	channel_reply(((struct init *)init)->host, m->call, MESSAGE(guest_outcome, error));
}

void loopback_unlisten(void *arg, struct message *m)
{
	struct init *init = arg;

	for (size_t i = init->forward_count; i--;) {
		if (init->forwards[i].id != ((struct guest_unlisten *)m->body)->id)
			continue;
		close(init->forwards[i].sock);
		init->forwards[i] = init->forwards[--init->forward_count];
	}
}

void loopback_accept(struct init *init, const struct forward *forward)
{
	AUTO_FD int sock = accept4(forward->sock, NULL, NULL, SOCK_CLOEXEC);

	if (sock >= 0)
		channel_send(init->host, MESSAGE(guest_accepted, forward->id, { sock }));
}
