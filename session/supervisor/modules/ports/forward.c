#include "session/supervisor/modules/ports/forward.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/sockets/bufsock.h"
#include "session/sockets/dial.h"
#include "session/sockets/localhost.h"
#include "session/sockets/peer.h"

/* Each takes two of the supervisor's descriptors, of which there may be only 1024. */
enum { BRIDGES_MAX = 256, RETRY_MS = 50 };

struct bridge {
	struct forward *forward;
	struct event *turn;
	struct bufsock *near, *far; /* The side that connected, and the side that listens. */
	struct dial *dial;
	LIST_ENTRY(bridge) all;
};

const char *forward_name(enum forward_kind kind)
{
	return kind == FORWARD_HOST_PORT ? "host-port" : "publish";
}

static void end_bridge(struct bridge *b, bool abrupt)
{
	(abrupt ? bufsock_reset : bufsock_free)(b->near);
	(abrupt ? bufsock_reset : bufsock_free)(b->far);
	sandbox_forget(b->forward->session->box, b);
	dial_free(b->dial);
	event_free(b->turn);
	LIST_REMOVE(b, all);
	(*b->forward->bridge_count)--;
	free(b);
}

static void on_dialled(void *arg, int sock, UNUSED const struct err *why)
{
	struct bridge *b = arg;

	if (sock < 0) {
		end_bridge(b, true);
		return;
	}
	dial_free(mem_take(&b->dial));
	fd_nonblock(sock);
	b->far = bufsock_new(sock, b->turn);
	bufsock_wake(b->turn);
}

static void dial_host(struct bridge *b)
{
	union address addresses[LOOPBACKS];

	localhost_addresses(b->forward->host_port, addresses);
	b->dial = dial_start(addresses, COUNT(addresses), b->turn);
}

static void on_turn(UNUSED evutil_socket_t unused, UNUSED short what, void *arg)
{
	struct bridge *b = arg;
	int sock = b->dial ? dial_result(b->dial) : DIAL_WAITING;

	if (sock != DIAL_WAITING) {
		on_dialled(b, sock, NULL);
		return;
	}
	if (b->far) {
		bufsock_pass(b->near, b->far);
		bufsock_pass(b->far, b->near);
		if (bufsock_spent(b->near, b->far)) {
			end_bridge(b, b->near->broken || b->far->broken);
			return;
		}
		bufsock_sync(b->far);
	}
	bufsock_sync(b->near);
}

void forward_accepted(void *arg, int sock)
{
	struct forward *f = arg;

	if (*f->bridge_count >= BRIDGES_MAX) {
		if (!f->warned)
			session_notice(f->session,
				       "port %u refuses connections: forwarded ports carry "
				       "at most %d at once",
				       f->port, BRIDGES_MAX);
		f->warned = true;
		close(sock);
		return;
	}
	struct bridge *b = xcalloc(1, sizeof *b);
	b->forward = f;
	b->turn = evtimer_new(f->session->loop, on_turn, b);
	if (!b->turn)
		abort();
	fd_nonblock(sock);
	b->near = bufsock_new(sock, b->turn);
	LIST_INSERT_HEAD(&f->bridges, b, all);
	(*f->bridge_count)++;
	if (f->kind != FORWARD_HOST_PORT)
		sandbox_dial(f->session->box, f->port, on_dialled, b);
	else
		dial_host(b);
}

static void watch_listeners(struct forward *f, bool wanted)
{
	for (size_t i = 0; i < COUNT(f->listeners); i++) {
		if (f->listeners[i] && wanted)
			event_add(f->listeners[i], NULL);
		else if (f->listeners[i])
			event_del(f->listeners[i]);
	}
}

static void on_resume(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	watch_listeners(arg, true);
}

static void on_listener(evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct forward *f = arg;
	int sock = accept4(fd, NULL, NULL, SOCK_CLOEXEC);

	if (sock >= 0 && !settings_bool(f->session->settings, "ports.other-users") &&
	    !peer_is_trusted(sock)) {
		if (!f->told_of_stranger)
			session_notice(f->session,
				       "port %u refused a connection that is not known to be "
				       "yours; ports.other-users = true lets those in",
				       f->host_port);
		f->told_of_stranger = true;
		close(sock);
	} else if (sock >= 0) {
		forward_accepted(f, sock);
	} else if (errno == EMFILE || errno == ENFILE) {
		watch_listeners(f, false);
		timer_start(f->resume, RETRY_MS);
	}
}

static int listen_on_host(struct forward *f, struct err *e)
{
	int fds[LOOPBACKS];

	if (localhost_listen(&f->host_port, fds, e) < 0)
		return err_hint(e, "choose another with HOSTPORT:%u", f->port);
	for (size_t i = 0; i < LOOPBACKS; i++)
		if (fds[i] >= 0)
			f->listeners[i] = event_new(f->session->loop, fds[i], EV_READ | EV_PERSIST,
						    on_listener, f);
	watch_listeners(f, true);
	return 0;
}

struct forward *forward_open(struct session *s, size_t *bridge_count, enum forward_kind kind,
			     unsigned short host_port, unsigned short port, struct err *e)
{
	struct forward *f = xcalloc(1, sizeof *f);

	*f = (struct forward){ .kind = kind, .host_port = host_port, .port = port, .session = s };
	f->bridge_count = bridge_count;
	f->resume = evtimer_new(s->loop, on_resume, f);
	if (!f->resume)
		abort();
	if (kind != FORWARD_PUBLISH || listen_on_host(f, e) == 0)
		return f;
	forward_close(f);
	return NULL;
}

void forward_close(struct forward *f)
{
	for (struct bridge *b = LIST_FIRST(&f->bridges), *next; b; b = next) {
		next = LIST_NEXT(b, all);
		end_bridge(b, true);
	}
	if (f->kind == FORWARD_HOST_PORT && f->open && f->session->box)
		sandbox_unlisten(f->session->box, f->port);
	for (size_t i = 0; i < COUNT(f->listeners); i++) {
		if (!f->listeners[i])
			continue;
		int fd = event_get_fd(f->listeners[i]);

		event_free(f->listeners[i]);
		close(fd);
	}
	event_free(f->resume);
	free(f);
}
