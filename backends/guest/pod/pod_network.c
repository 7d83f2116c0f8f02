/*
 * A pod cannot redirect packets. So its resolver moves the gate's address for each name to the
 * loopback, and a listener there passes each connection on as a stream of the link. A listener is
 * bound to that one address, which leaves the port free on 127.0.0.1 and out of the cluster's
 * reach.
 */
#include <arpa/nameser.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "backends/guest/pod/private.h"
#include "backends/net/listener.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"

enum {
	LISTENING_MAX = 8192,
	QUERIES_MAX = 128,
	MESSAGE_MAX = 4096,
	PASSING_MS = 3000, /* How long a listener waits for the connect that it was made for. */
	QUERY_MS = 30000,
	STREAMS_FULL = LINK_STREAMS_MAX - POD_STREAMS,
	FULL_MS = 20,
	BATCH = 64,
};

enum socket_kind { RESOLVER, LOOKUP, LISTENER, DIALS };

struct watched_socket {
	TAILQ_ENTRY(watched_socket) entry;
	enum socket_kind kind;
	int fd;
	int64_t expires;     /* Or 0. */
	uint16_t host, port; /* Of a listener. */
	struct sockaddr_in asker;
	struct buf reply;
};

struct network {
	struct link *link;
	int epoll, resolver;
	uint16_t ports[POD_PORTS_MAX];
	size_t port_count;
	TAILQ_HEAD(, watched_socket) sockets; /* The one that was last of use is the last. */
	size_t counts[DIALS + 1];
	int64_t sweep_at; /* Or 0. */
};

static struct sockaddr_in address_of(uint16_t host, uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(POD_NAMED4 | host) };
}

static struct watched_socket *add(struct network *n, enum socket_kind kind, int fd)
{
	struct watched_socket *s = xcalloc(1, sizeof *s);

	*s = (struct watched_socket){ .kind = kind, .fd = fd };
	epoll_ctl(n->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN, { .ptr = s } });
	TAILQ_INSERT_TAIL(&n->sockets, s, entry);
	n->counts[kind]++;
	return s;
}

/* It is freed by the next sweep, so that no event in hand points to freed memory. */
static void retire(struct network *n, struct watched_socket *s)
{
	epoll_ctl(n->epoll, EPOLL_CTL_DEL, s->fd, NULL);
	fd_drop(&s->fd);
	n->counts[s->kind]--;
	if (!n->sweep_at)
		n->sweep_at = clock_ms() + PASSING_MS;
}

static void expire_after(struct network *n, struct watched_socket *s, int ms)
{
	s->expires = clock_ms() + ms;
	if (!n->sweep_at)
		n->sweep_at = clock_ms() + PASSING_MS;
}

static int bind_to(int type, uint16_t host, uint16_t port)
{
	AUTO_FD int sock = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_in at = address_of(host, port);
	bool stream = type == SOCK_STREAM;

	if (sock < 0 ||
	    (stream && setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0) ||
	    bind(sock, (struct sockaddr *)&at, sizeof at) < 0 ||
	    (stream && listen(sock, SOMAXCONN) < 0))
		return -1;
	return fd_take(&sock);
}

/* Finds or makes a listener. NULL if a server of the agent's has that port on every address. */
static struct watched_socket *listen_at(struct network *n, uint16_t host, uint16_t port, bool *made)
{
	struct watched_socket *s, *oldest = NULL;

	TAILQ_FOREACH (s, &n->sockets, entry) {
		if (s->kind != LISTENER || s->fd < 0)
			continue;
		if (s->host == host && s->port == port)
			break;
		oldest = oldest ? oldest : s;
	}
	*made = !s;
	if (s) {
		TAILQ_REMOVE(&n->sockets, s, entry);
		TAILQ_INSERT_TAIL(&n->sockets, s, entry);
		return s;
	}
	if (oldest && n->counts[LISTENER] >= LISTENING_MAX)
		retire(n, oldest);
	int fd = bind_to(SOCK_STREAM, host, port);

	if (fd < 0)
		return NULL;
	s = add(n, LISTENER, fd);
	s->host = host;
	s->port = port;
	return s;
}

static void expect_connect(void *n, uint16_t host, uint16_t port)
{
	bool made;
	struct watched_socket *s = listen_at(n, host, port, &made);

	if (s && (made || s->expires))
		expire_after(n, s, PASSING_MS);
}

static void expect_name(struct network *n, uint16_t host)
{
	for (size_t i = 0; i < n->port_count; i++) {
		struct watched_socket *s = listen_at(n, host, n->ports[i], &(bool){ false });

		if (s)
			s->expires = 0;
	}
}

static bool is_full(const struct network *n)
{
	return link_streams(n->link) >= STREAMS_FULL;
}

struct label {
	char text[24];
};

static struct label label_of(const struct sockaddr_in *from, uint16_t host, uint16_t port)
{
	struct label label;

	snprintf(label.text, sizeof label.text, POD_LABEL, ntohs(from->sin_port), host, port);
	return label;
}

static void take_connection(struct network *n, const struct watched_socket *s)
{
	struct sockaddr_in from = { 0 };
	int sock = is_full(n) ? -1
			      : accept4(s->fd, (struct sockaddr *)&from,
					&(socklen_t){ sizeof from }, SOCK_CLOEXEC);

	if (sock < 0)
		return;
	setsockopt(sock, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	link_open(n->link, label_of(&from, s->host, s->port).text, sock);
}

/* The gate hears it as a query over TCP. If it is dropped here, the client asks again. */
static void take_query(struct network *n)
{
	uint8_t query[2 + MESSAGE_MAX];
	struct sockaddr_in from = { 0 };
	ssize_t size = recvfrom(n->resolver, query + 2, MESSAGE_MAX, 0, (struct sockaddr *)&from,
				&(socklen_t){ sizeof from });

	if (size <= 0 || n->counts[LOOKUP] >= QUERIES_MAX)
		return;
	AUTO_FD int sock =
		link_connect(n->link, label_of(&from, POD_RESOLVER_HOST, NS_DEFAULTPORT).text);

	memcpy(query, &(uint16_t){ htons((uint16_t)size) }, 2);
	if (sock < 0 || fd_nonblock(sock) < 0 || write(sock, query, 2 + (size_t)size) < 0)
		return;
	struct watched_socket *s = add(n, LOOKUP, fd_take(&sock));

	s->asker = from;
	expire_after(n, s, QUERY_MS);
}

/* The gate's answer to a query for an IPv4 address is one record, and ends the message. */
static void move_address(struct network *n, uint8_t *reply, size_t size)
{
	enum { RECORD_SIZE = 16 };

	if (size < NS_HFIXEDSZ + RECORD_SIZE)
		return;
	struct reader r = { reply + size - RECORD_SIZE, RECORD_SIZE, false };
	uint16_t name = reader_u16(&r), type = reader_u16(&r);
	bool is_address = name == (0xc000 | NS_HFIXEDSZ) && type == ns_t_a;

	reader_take(&r, 8);
	uint32_t address = reader_u32(&r);

	if (!is_address || address >> 16 != SANDBOX_NAMED4 >> 16)
		return;
	memcpy(reply + size - 4, &(uint32_t){ htonl(POD_NAMED4 | (uint16_t)address) }, 4);
	expect_name(n, (uint16_t)address);
}

static void take_reply(struct network *n, struct watched_socket *s)
{
	ssize_t got = read(s->fd, buf_reserve(&s->reply, MESSAGE_MAX), MESSAGE_MAX);

	if (got < 0 && errno == EAGAIN)
		return;
	buf_resize(&s->reply, s->reply.len + (size_t)(got > 0 ? got : 0));
	struct reader r = { (uint8_t *)s->reply.data, s->reply.len, false };
	size_t size = reader_field(&r, 2, UINT16_MAX).left;

	if (r.bad && got > 0)
		return;
	if (!r.bad) {
		move_address(n, (uint8_t *)s->reply.data + 2, size);
		sendto(n->resolver, s->reply.data + 2, size, 0, (struct sockaddr *)&s->asker,
		       sizeof s->asker);
	}
	retire(n, s);
}

static void sweep(struct network *n)
{
	bool more = false;

	for (struct watched_socket *s = TAILQ_FIRST(&n->sockets), *next; s; s = next) {
		next = TAILQ_NEXT(s, entry);
		if (s->fd >= 0 && s->expires && !clock_left(s->expires) &&
		    fd_wait(s->fd, POLLIN, 0) <= 0)
			retire(n, s);
		if (s->fd >= 0) {
			more |= s->expires != 0;
			continue;
		}
		TAILQ_REMOVE(&n->sockets, s, entry);
		buf_free(&s->reply);
		free(s);
	}
	n->sweep_at = more ? clock_ms() + PASSING_MS : 0;
}

struct network *network_new(struct link *link, const struct pod_begin *begin, struct err *e)
{
	AUTO_FD int epoll = epoll_create1(EPOLL_CLOEXEC);
	int resolver = !begin->network || epoll < 0
			       ? -1
			       : bind_to(SOCK_DGRAM, POD_RESOLVER_HOST, NS_DEFAULTPORT);

	if (epoll < 0 || (begin->network && resolver < 0)) {
		err_set(e, errno, "listen for DNS queries in the pod");
		if (errno == EACCES)
			err_hint(e, "its runtime must apply net.ipv4.ip_unprivileged_port_start");
		return NULL;
	}
	struct network *n = xcalloc(1, sizeof *n);

	*n = (struct network){ .link = link, .epoll = fd_take(&epoll), .resolver = resolver };
	TAILQ_INIT(&n->sockets);
	for (; n->port_count < begin->port_count; n->port_count++)
		n->ports[n->port_count] = begin->ports[n->port_count].number;
	if (resolver >= 0)
		add(n, RESOLVER, resolver);
	return n;
}

void network_watch(struct network *n, int listener)
{
	add(n, DIALS, listener);
}

/* While the link has no stream to spare, connections wait in their listeners' queues. */
int network_poll(const struct network *n, struct pollfd *fd)
{
	*fd = (struct pollfd){ is_full(n) ? -1 : n->epoll, POLLIN, 0 };
	return is_full(n) ? FULL_MS : n->sweep_at ? clock_left(n->sweep_at) : -1;
}

void network_work(struct network *n, const struct pollfd *fd)
{
	struct epoll_event events[BATCH];
	int count = fd->revents || fd->fd < 0 ? epoll_wait(n->epoll, events, BATCH, 0) : 0;

	for (int i = 0; i < count; i++) {
		struct watched_socket *s = events[i].data.ptr;

		if (s->fd < 0)
			continue;
		if (s->kind == RESOLVER)
			take_query(n);
		else if (s->kind == LOOKUP)
			take_reply(n, s);
		else if (s->kind == LISTENER)
			take_connection(n, s);
		else if (events[i].events & EPOLLIN)
			dials_answer(s->fd, expect_connect, n);
		else
			retire(n, s);
	}
	if (n->sweep_at && !clock_left(n->sweep_at))
		sweep(n);
}
