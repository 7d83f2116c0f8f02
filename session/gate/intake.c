#include "session/gate/intake.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "session/gate/connection.h"
#include "session/gate/records.h"

enum { BATCH = 64, QUERY_MAX = 4096, STARVED_MS = 100, ORIGINAL_DESTINATION = 80 };

struct intake {
	struct server *server;
	enum listener_kind kind;
	int fd;
	struct event *ready, *retry;
	LIST_ENTRY(intake) all;
};

static bool answer(struct server *s, const uint8_t *query, size_t size, bool tcp,
		   const union address *from, struct dns_reply *reply)
{
	if (!dns_answer(&s->names, s->ipv6, query, size, reply))
		return false;
	if (!reply->name[0])
		return true;
	AUTO_FREE char *subject = xasprintf("%s %s", reply->record, reply->name);
	struct gate_lookup lookup = { .origin.from = address_as_endpoint(from),
				      .record = reply->record,
				      .tcp = tcp };

	text_copy(lookup.name.host, HOST_SIZE, reply->name);
	server_mention(s, subject, MESSAGE_AT(gate_lookup, &lookup));
	return true;
}

void intake_answer_stream(struct server *s, struct bufsock *w, const union address *from)
{
	uint16_t prefix;
	struct dns_reply reply;

	while (!bufsock_full(w) && evbuffer_copyout(w->in, &prefix, 2) == 2) {
		size_t size = ntohs(prefix);

		if (size > QUERY_MAX)
			break;
		if (evbuffer_get_length(w->in) < 2 + size && !w->ended)
			return;
		const uint8_t *query = evbuffer_pullup(w->in, (ssize_t)(2 + size));
		if (!query || !answer(s, query + 2, size, true, from, &reply))
			break;
		evbuffer_drain(w->in, 2 + size);
		records_reply(s, &(struct asker){ .stream = w }, &reply);
	}
	if (!bufsock_full(w) && !records_owed(s, w) &&
	    (w->ended || evbuffer_get_length(w->in) >= 2)) {
		bufsock_discard(w->in);
		w->finishing = true;
	}
}

static bool take_query(struct intake *in)
{
	uint8_t query[QUERY_MAX];
	struct dns_reply reply;
	union address sender = { 0 };
	socklen_t size = sizeof sender;
	ssize_t got = recvfrom(in->fd, query, sizeof query, MSG_DONTWAIT, &sender.any, &size);
	union address from = sender;

	if (got < 0)
		return false;
	address_unmap(&from);
	if (answer(in->server, query, (size_t)got, false, &from, &reply))
		records_reply(in->server, &(struct asker){ NULL, in->fd, sender, size }, &reply);
	return true;
}

static bool take_notice(struct intake *in)
{
	struct sockaddr_storage source, target;
	union address from, to;

	if (!listener_refused(in->fd, &source, &target))
		return false;
	memcpy(&from, &source, sizeof from);
	memcpy(&to, &target, sizeof to);
	struct gate_udp udp = { server_destination(in->server, &to),
				{ address_as_endpoint(&from), address_as_endpoint(&to) } };
	AUTO_FREE char *subject = xasprintf("%s %d", udp.wanted.host, udp.wanted.port);

	server_mention(in->server, subject, MESSAGE_AT(gate_udp, &udp));
	return true;
}

/* A connection that was not redirected was made to the listener itself. */
static bool destination(int fd, int family, union address *out)
{
	int level = family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6;

	if (getsockopt(fd, level, ORIGINAL_DESTINATION, out, &(socklen_t){ sizeof *out }) < 0 &&
	    getsockname(fd, &out->any, &(socklen_t){ sizeof *out }) < 0)
		return false;
	address_unmap(out);
	return true;
}

static bool take_connection(struct intake *in)
{
	union address from = { 0 }, to = { 0 };
	AUTO_FD int fd = accept4(in->fd, &from.any, &(socklen_t){ sizeof from },
				 SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM)) {
		event_del(in->ready);
		timer_start(in->retry, STARVED_MS);
	}
	if (fd < 0)
		return false;
	address_unmap(&from);
	if (in->kind == LISTENER_PROXY)
		connection_open(in->server, fd_take(&fd), &from, NULL);
	else if (destination(fd, from.any.sa_family, &to))
		connection_open(in->server, fd_take(&fd), &from, &to);
	return true;
}

static bool take_handed(struct intake *in)
{
	struct listener_handed handed;
	AUTO_FD int fd = -1;
	size_t count = 1;
	ssize_t size = fd_receive(in->fd, &handed, sizeof handed, &fd, &count);

	if (size == 0)
		event_del(in->ready);
	if (size != sizeof handed || !count || fd_nonblock(fd) < 0)
		return size > 0;
	handed.from.sin_family = handed.to.sin_family = AF_INET;
	connection_open(in->server, fd_take(&fd), &(union address){ .v4 = handed.from },
			&(union address){ .v4 = handed.to });
	return true;
}

static bool take_one(struct intake *in)
{
	if (in->kind == LISTENER_HANDED)
		return take_handed(in);
	if (in->kind == LISTENER_DNS)
		return take_query(in);
	return in->kind == LISTENER_UDP ? take_notice(in) : take_connection(in);
}

static void on_ready(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	for (int i = 0; i < BATCH; i++)
		if (!take_one(arg))
			return;
}

static void on_retry(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	event_add(((struct intake *)arg)->ready, NULL);
}

void intake_open(struct server *s, enum listener_kind kind, int fd)
{
	struct intake *in = xcalloc(1, sizeof *in);
	int family = AF_UNSPEC;

	*in = (struct intake){ .server = s, .kind = kind, .fd = fd };
	in->ready = event_new(s->loop, fd, EV_READ | EV_PERSIST, on_ready, in);
	in->retry = evtimer_new(s->loop, on_retry, in);
	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof family });
	s->ipv6 |= kind == LISTENER_TCP && family == AF_INET6;
	event_add(in->ready, NULL);
	LIST_INSERT_HEAD(&s->intakes, in, all);
}

void intake_close_all(struct server *s)
{
	for (struct intake *in = LIST_FIRST(&s->intakes), *next; in; in = next) {
		next = LIST_NEXT(in, all);
		/* What a short-lived command sent last still belongs in the journal. */
		on_ready(in->fd, 0, in);
		event_free(in->ready);
		event_free(in->retry);
		close(in->fd);
		free(in);
	}
	records_cancel(s, NULL);
	LIST_INIT(&s->intakes);
}
