#include "session/gate/upstream.h"

#include <errno.h>
#include <string.h>

#include "base/mem.h"
#include "base/timer.h"
#include "secrets/seal.h"
#include "session/gate/refusal.h"
#include "session/policy/rule.h"
#include "session/sockets/dial.h"

enum { REACH_MS = 60000, PROXY_REPLY_MAX = 16 << 10 };

PRINTF(3, 4) static void fail(struct connection *c, enum report report, const char *fmt, ...)
{
	struct upstream *u = &c->upstream;
	va_list args;

	upstream_drop(c, true);
	va_start(args, fmt);
	u->failure = xvasprintf(fmt, args);
	va_end(args);
	u->status = report ? STATUS_BAD_GATEWAY : STATUS_FORBIDDEN;
	u->state = UPSTREAM_FAILED;
	connection_complain(c, report, u->failure);
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct connection *c = arg;

	fail(c, REPORT_UNREACHABLE, "no answer in %d seconds", REACH_MS / 1000);
	bufsock_wake(c->turn);
}

static void stop_clock(struct upstream *u)
{
	if (u->deadline)
		event_free(u->deadline);
	u->deadline = NULL;
}

static void start_clock(struct connection *c)
{
	stop_clock(&c->upstream);
	c->upstream.deadline = evtimer_new(c->server->loop, on_deadline, c);
	timer_start(c->upstream.deadline, REACH_MS);
}

static const struct endpoint *server_of(const struct connection *c)
{
	return c->upstream.alias.host[0] ? &c->upstream.alias : &c->wanted;
}

static void begin(struct connection *c)
{
	const struct routes *routes = &c->server->setup->routes;
	struct upstream *u = &c->upstream;
	struct endpoint to = *server_of(c);

	u->proxy = routing_proxy(routes, server_of(c));
	if (u->proxy && *u->proxy->fault.text) {
		fail(c, REPORT_UNREACHABLE, "%s", u->proxy->fault.text);
		return;
	}
	/* A literal address was judged, with its kind, when the connection was. */
	u->chosen = routing_redirect(routes, server_of(c), &to) || u->proxy || u->alias.host[0] ||
		    address_is_literal(to.host);
	u->resolution =
		resolver_start(&c->server->resolver, u->proxy ? &u->proxy->at : &to, c->turn);
	u->next = 0;
	u->state = UPSTREAM_RESOLVING;
}

static void dial(struct connection *c, const union address *addresses, size_t count)
{
	start_clock(c);
	c->upstream.dial = dial_start(addresses, count, c->turn);
	c->upstream.state = UPSTREAM_DIALLING;
}

static void ask_about_next(struct connection *c)
{
	struct upstream *u = &c->upstream;
	const union address *a = &u->resolution->addresses[u->next++];

	server_ask(c->server, &u->question, 0, c->turn,
		   MESSAGE(gate_address, c->id, address_as_endpoint(a)));
	u->state = UPSTREAM_ASKING;
}

static void check_addresses(struct connection *c)
{
	struct upstream *u = &c->upstream;
	const struct resolution *found = u->resolution;
	union address usable[RESOLVED_MAX];
	size_t count = 0;

	if (!found->done)
		return;
	if (found->error) {
		fail(c, REPORT_UNREACHABLE, "%s name does not resolve (%s)",
		     u->proxy ? "the upstream proxy's" : "the", found->error);
		return;
	}
	for (size_t i = 0; i < found->count; i++)
		if (u->chosen || !address_private(&found->addresses[i]))
			usable[count++] = found->addresses[i];
	if (count > 0)
		dial(c, usable, count);
	else
		ask_about_next(c);
}

static void take_verdict(struct connection *c)
{
	struct upstream *u = &c->upstream;

	if (!u->question.answer)
		return;
	if (u->question.answer->allow) {
		dial(c, &u->resolution->addresses[u->next - 1], 1);
	} else if (u->next < u->resolution->count) {
		ask_about_next(c);
	} else {
		AUTO_FREE char *reason = xstrdup(u->question.answer->reason);

		fail(c, REPORT_NOTHING, "%s", reason);
	}
}

static void ask_for_tunnel(struct connection *c)
{
	const struct upstream *u = &c->upstream;
	struct rule_text to = rule_endpoint(server_of(c)->host, server_of(c)->port);
	AUTO_SECRET struct secret *credentials =
		seal_open(c->server->seal_pair, u->proxy->credentials);

	evbuffer_add_printf(u->socket->out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", to.text,
			    to.text);
	if (credentials)
		evbuffer_add_printf(u->socket->out, "Proxy-Authorization: Basic %s\r\n",
				    secret_text(credentials));
	evbuffer_add(u->socket->out, "\r\n", 2);
}

static void take_socket(struct connection *c)
{
	struct upstream *u = &c->upstream;
	int fd = dial_result(u->dial);

	if (fd == DIAL_WAITING)
		return;
	if (fd < 0) {
		fail(c, REPORT_UNREACHABLE, "%s%s", u->proxy ? "the upstream proxy: " : "",
		     strerror(errno));
		return;
	}
	dial_free(u->dial);
	u->dial = NULL;
	u->socket = bufsock_new(fd, c->turn);
	u->state = u->proxy ? UPSTREAM_TUNNELLING : UPSTREAM_READY;
	if (u->proxy)
		ask_for_tunnel(c);
}

/* Only the status is passed on: the proxy's own words could repeat its credentials. */
static void take_tunnel(struct connection *c)
{
	struct bufsock *w = c->upstream.socket;
	struct evbuffer_ptr end = evbuffer_search(w->in, "\r\n\r\n", 4, NULL);
	char line[sizeof "HTTP/1.1 200"] = "";

	if (end.pos < 0 && !w->ended && evbuffer_get_length(w->in) < PROXY_REPLY_MAX)
		return;
	evbuffer_copyout(w->in, line, sizeof line - 1);
	long status =
		end.pos >= 0 && strncmp(line, "HTTP/1.", 7) == 0 ? strtol(line + 8, NULL, 10) : 0;
	if (status / 100 == 2) {
		evbuffer_drain(w->in, (size_t)end.pos + 4);
		c->upstream.state = UPSTREAM_READY;
	} else if (status == 407) {
		fail(c, REPORT_UNREACHABLE,
		     "the upstream proxy wants a name and password (407); put them "
		     "in its URL, as http://USER:PASSWORD@HOST:PORT");
	} else if (status > 0) {
		fail(c, REPORT_UNREACHABLE, "the upstream proxy answered with status %ld", status);
	} else {
		fail(c, REPORT_UNREACHABLE, "the upstream proxy did not answer in HTTP");
	}
}

static void secure(struct connection *c)
{
	struct upstream *u = &c->upstream;

	if (!u->secure || u->socket->ssl)
		return;
	start_clock(c);
	u->state = UPSTREAM_SECURING;
	u->had_bundle = c->server->tls.has_bundle;
	if (!tls_connect(&c->server->tls, u->socket, server_of(c)->host, u->alpn))
		fail(c, REPORT_UNREACHABLE, "OpenSSL could not be set up");
}

static void take_handshake(struct connection *c)
{
	struct upstream *u = &c->upstream;
	bool certificate;

	if (tls_established(u->socket)) {
		u->state = UPSTREAM_READY;
		return;
	}
	if (!u->socket->ended)
		return;
	const char *cause = tls_failure(u->socket, &certificate);
	if (certificate && !u->had_bundle) {
		tls_trust_bundle(&c->server->tls);
		upstream_drop(c, true);
		return;
	}
	if (certificate)
		fail(c, REPORT_REFUSED,
		     "its certificate does not verify (%s); if a CA of your own "
		     "signed it, pass that with --upstream-ca FILE",
		     cause);
	else
		fail(c, REPORT_UNREACHABLE, "the TLS handshake failed (%s)", cause);
}

enum upstream_state upstream_step(struct connection *c)
{
	static void (*const steps[])(struct connection * c) = {
		[UPSTREAM_IDLE] = begin,
		[UPSTREAM_RESOLVING] = check_addresses,
		[UPSTREAM_ASKING] = take_verdict,
		[UPSTREAM_DIALLING] = take_socket,
		[UPSTREAM_TUNNELLING] = take_tunnel,
		[UPSTREAM_SECURING] = take_handshake,
		[UPSTREAM_READY] = secure,
	};
	struct upstream *u = &c->upstream;

	while (u->state != UPSTREAM_FAILED) {
		enum upstream_state before = u->state;

		steps[before](c);
		if (u->state == before)
			break;
	}
	if (u->state == UPSTREAM_READY)
		stop_clock(u);
	return u->state;
}

void upstream_drop(struct connection *c, bool abrupt)
{
	struct upstream *u = &c->upstream;

	upstream_totals(u, &u->sent, &u->received);
	server_forget(c->server, &u->question);
	stop_clock(u);
	resolution_free(mem_take(&u->resolution));
	dial_free(mem_take(&u->dial));
	free(mem_take(&u->failure));
	if (abrupt)
		bufsock_reset(mem_take(&u->socket));
	else
		bufsock_free(mem_take(&u->socket));
	u->state = UPSTREAM_IDLE;
}

void upstream_totals(const struct upstream *u, int64_t *sent, int64_t *received)
{
	*sent = u->sent + (u->socket ? u->socket->given : 0);
	*received = u->received + (u->socket ? u->socket->taken : 0);
}
