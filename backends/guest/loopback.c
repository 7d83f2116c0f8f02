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

int door_connect(uint16_t port)
{
	int sock = connect_family(AF_INET, port), first = errno;

	if (sock < 0)
		sock = connect_family(AF_INET6, port);
	errno = first == EINPROGRESS ? ETIMEDOUT : first;
	return sock;
}

void door_dial(struct init *init, struct frame *request)
{
	AUTO_BUF struct buf body = { 0 };
	int sock = door_connect((uint16_t)reader_u32(&request->body));

	wire_number(&body, sock < 0 ? (uint32_t)errno : 0);
	link_send_fds(init->link, FRAME_REPLY, request->id, &body, &sock, sock >= 0);
}

static int open_door(struct init *init, uint32_t port, const union address *at, socklen_t size)
{
	AUTO_FD int sock = socket(at->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (init->door_count == DOORS_MAX)
		return EMFILE;
	if (sock < 0 || setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(sock, &at->any, size) < 0 || listen(sock, SOMAXCONN) < 0)
		return errno;
	init->doors[init->door_count++] = (struct door){ port, fd_take(&sock) };
	return 0;
}

static int open_port(struct init *init, uint16_t port)
{
	union address at;
	int error = open_door(init, port, &at, loopback(AF_INET, port, &at));

	if (!error)
		open_door(init, port, &at, loopback(AF_INET6, port, &at));
	return error;
}

static int open_path(struct init *init, uint32_t number, char *path)
{
	union address at = { .local.sun_family = AF_UNIX };
	size_t size = strlen(path);

	if (size >= sizeof at.local.sun_path)
		return ENAMETOOLONG;
	memcpy(at.local.sun_path, path, size);
	mkdir(dirname(path), 0755);
	return open_door(init, number, &at, sizeof at.local);
}

void door_listen(struct init *init, struct frame *request)
{
	uint32_t port = reader_u32(&request->body);
	AUTO_FREE char *path = wire_take_text(&request->body);

	init_reply(init, request,
		   port > UINT16_MAX ? open_path(init, port, path)
				     : open_port(init, (uint16_t)port),
		   NULL);
}

void door_unlisten(struct init *init, struct frame *request)
{
	for (size_t i = init->door_count; i--;) {
		if (init->doors[i].port != request->id)
			continue;
		close(init->doors[i].sock);
		init->doors[i] = init->doors[--init->door_count];
	}
}

void door_accept(struct init *init, const struct door *door)
{
	int sock = accept4(door->sock, NULL, NULL, SOCK_CLOEXEC);

	if (sock >= 0)
		link_send_fds(init->link, FRAME_ACCEPTED, door->port, NULL, &sock, 1);
}
