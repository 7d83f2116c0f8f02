#include "tui/remote/local_ports.h"

#include <event2/event.h>
#include <netinet/tcp.h>
#include <sys/queue.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/protocol/jsonl.h"
#include "session/sockets/localhost.h"
#include "session/sockets/peer.h"
#include "tui/remote/wire.h"

enum { STREAMS_MAX = 400 }; /* Well within the descriptors that a process has. */

struct local_port {
	LIST_ENTRY(local_port) entry;
	struct local_ports *all;
	unsigned short host_port, port;
	int fds[LOOPBACKS];
	struct event *listeners[LOOPBACKS];
	char *label;           /* Of its connections. */
	struct jsonl *session; /* NULL until it leads somewhere. */
};

struct local_ports {
	struct event_base *loop;
	struct link *link;
	void (*closed)(void *arg);
	void *arg;
	LIST_HEAD(, local_port) list;
	size_t count;
};

struct local_ports *local_ports_new(struct event_base *loop, struct link *link,
				    void (*closed)(void *arg), void *arg)
{
	return xmemdup(
		&(struct local_ports){ .loop = loop, .link = link, .closed = closed, .arg = arg },
		sizeof(struct local_ports));
}

int local_ports_listen(struct local_ports *all, unsigned short *host_port, struct err *e)
{
	struct local_port t = { .all = all };

	if (localhost_listen(host_port, t.fds, e) < 0)
		return -1;
	t.host_port = *host_port;
	struct local_port *kept = xmemdup(&t, sizeof t);

	LIST_INSERT_HEAD(&all->list, kept, entry);
	all->count++;
	return 0;
}

static void local_port_free(struct local_port *t)
{
	for (size_t i = 0; i < LOOPBACKS; i++) {
		if (t->listeners[i])
			event_free(t->listeners[i]);
		fd_drop(&t->fds[i]);
	}
	LIST_REMOVE(t, entry);
	t->all->count--;
	jsonl_free(t->session);
	free(t->label);
	free(t);
}

static void on_closed(void *arg)
{
	struct local_ports *all = ((struct local_port *)arg)->all;

	local_port_free(arg);
	all->closed(all->arg);
}

static void on_message(void *arg, struct jsonl_message *m)
{
	const struct local_port *t = arg;
	const json_t *port;
	size_t i;

	if (!js_is(m->body, "event", "ports"))
		return;
	json_array_foreach (json_object_get(m->body, "data"), i, port)
		if (js_bool(port, "remote") && js_int(port, "host_port", 0) == t->host_port &&
		    js_int(port, "port", 0) == t->port)
			return;
	on_closed(arg);
}

static void on_connection(int listener, UNUSED short what, void *arg)
{
	const struct local_port *t = arg;
	AUTO_FD int sock = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

	if (sock < 0 || !peer_is_trusted(sock) || link_streams(t->all->link) >= STREAMS_MAX)
		return;
	setsockopt(sock, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	link_open(t->all->link, t->label, fd_take(&sock));
}

/* It publishes the port itself, so that the first list that it is sent has it. */
static void watch(struct local_port *t, int sock, const char *name)
{
	static const struct jsonl_handlers handlers = { on_message, on_closed, NULL };
	AUTO_FREE char *ports = xasprintf("%u:%u", t->host_port, t->port);

	t->session = jsonl_new(t->all->loop, sock, &handlers, t);
	jsonl_send(t->session, json_pack("{ss ss si si}", "version", WIRE_VERSION, "name", name,
					 "port", t->port, "host_port", t->host_port));
	jsonl_send(t->session, json_pack("{si ss ss sb}", "call", 1, "op", "publish", "ports",
					 ports, "remote", true));
	jsonl_send(t->session,
		   json_pack("{si ss s[s]}", "call", 2, "op", "watch", "topics", "ports"));
}

void local_ports_lead(struct local_ports *all, unsigned short host_port, const char *name,
		      unsigned short port)
{
	struct local_port *t;

	LIST_FOREACH (t, &all->list, entry)
		if (t->host_port == host_port && !t->session)
			break;
	if (!t)
		return;
	int sock = name ? link_connect(all->link, WIRE_SESSION) : -1;

	if (sock < 0) {
		local_port_free(t);
		return;
	}
	t->port = port;
	t->label = xasprintf(WIRE_CONNECT " %s %u", name, port);
	watch(t, sock, name);
	for (size_t i = 0; i < LOOPBACKS; i++) {
		if (t->fds[i] < 0)
			continue;
		t->listeners[i] =
			event_new(all->loop, t->fds[i], EV_READ | EV_PERSIST, on_connection, t);
		event_add(t->listeners[i], NULL);
	}
}

void local_ports_drop_unused(struct local_ports *all)
{
	for (struct local_port *t = LIST_FIRST(&all->list), *next; t; t = next) {
		next = LIST_NEXT(t, entry);
		if (!t->session)
			local_port_free(t);
	}
}

size_t local_ports_count(const struct local_ports *all)
{
	return all->count;
}
