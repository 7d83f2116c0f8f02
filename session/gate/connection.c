#include "session/gate/connection.h"

#include <malloc.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "session/gate/http1.h"
#include "session/gate/http2.h"
#include "session/gate/intake.h"
#include "session/gate/opening.h"
#include "session/gate/records.h"
#include "session/gate/refusal.h"

enum { DNS_PORT = 53, LINGER_MS = 2000, REPORT_MS = 500, REFUSALS_MAX = 64, CONGESTED_MS = 50 };

void connection_wait(struct connection *c, int ms)
{
	c->late = false;
	timer_start(c->timer, ms);
}

void connection_enter(struct connection *c, enum connection_state state)
{
	c->state = state;
	c->late = false;
	evtimer_del(c->timer);
	bufsock_wake(c->turn);
}

void connection_complain(const struct connection *c, enum report report, const char *reason)
{
	struct gate_refused refused = { c->id, c->wanted,
					.unreachable = report == REPORT_UNREACHABLE };

	if (report == REPORT_NOTHING)
		return;
	text_copy(refused.reason, sizeof refused.reason, reason);
	if (c->id)
		channel_send(c->server->channel, MESSAGE_AT(gate_refused, &refused));
	else
		server_mention(c->server, reason, MESSAGE_AT(gate_refused, &refused));
}

/* What has left for the server and come from it: a refusal counts as nothing. */
static void tell_totals(struct connection *c, bool closed)
{
	int64_t sent, received;

	upstream_totals(&c->upstream, &sent, &received);
	c->reported = sent + received;
	if (c->unreported)
		LIST_REMOVE(c, moved);
	c->unreported = false;
	channel_send(c->server->channel, MESSAGE(gate_traffic, c->id, sent, received, closed));
}

void connection_report(UNUSED evutil_socket_t fd, UNUSED short what, void *server)
{
	struct server *s = server;

	/* A burst has ended, and its buffers should not stay with an idle session. */
	if (LIST_EMPTY(&s->unreported))
		malloc_trim(0);
	while (!LIST_EMPTY(&s->unreported))
		tell_totals(LIST_FIRST(&s->unreported), false);
}

static void note_traffic(struct connection *c)
{
	int64_t sent, received;

	upstream_totals(&c->upstream, &sent, &received);
	if (c->unreported || sent + received == c->reported)
		return;
	c->unreported = true;
	LIST_INSERT_HEAD(&c->server->unreported, c, moved);
	if (!evtimer_pending(c->server->report_timer, NULL))
		timer_start(c->server->report_timer, REPORT_MS);
}

static void destroy(struct connection *c)
{
	http1_free(c->http1);
	http2_free(c->http2);
	server_forget(c->server, &c->question);
	upstream_drop(c, c->state == CONNECTION_BROKEN);
	if (c->id)
		tell_totals(c, true);
	records_cancel(c->server, c->client);
	if (c->state == CONNECTION_BROKEN)
		bufsock_reset(c->client);
	else
		bufsock_free(c->client);
	LIST_REMOVE(c, all);
	c->server->connection_count--;
	event_free(c->turn);
	event_free(c->timer);
	strv_free(&c->secrets);
	free(c->refusal);
	free(c);
}

void connection_abort(struct connection *c)
{
	c->state = CONNECTION_BROKEN;
	destroy(c);
}

static void step_dns(struct connection *c)
{
	intake_answer_stream(c->server, c->client, &c->from);
	if (c->client->finishing)
		connection_enter(c, CONNECTION_CLOSING);
}

static void step_relay(struct connection *c)
{
	struct bufsock *server = c->upstream.socket;

	bufsock_splice(c->client, server, c->server->pipe);
	bufsock_pass(c->client, server);
	bufsock_pass(server, c->client);
	if (bufsock_spent(c->client, server))
		c->state =
			c->client->broken || server->broken ? CONNECTION_BROKEN : CONNECTION_GONE;
}

/* To close with unread bytes sends a reset, which could overtake the last reply. */
static void step_closing(struct connection *c)
{
	upstream_drop(c, false);
	bufsock_discard(c->client->in);
	c->client->finishing = true;
	if (c->client->finished && (c->client->ended || c->late)) {
		c->state = CONNECTION_GONE;
	} else if (c->client->finished && !c->lingering) {
		c->lingering = true;
		connection_wait(c, LINGER_MS);
	}
}

static void on_turn(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	static void (*const steps[])(struct connection * c) = {
		[CONNECTION_DNS] = step_dns,          [CONNECTION_PREAMBLE] = opening_preamble,
		[CONNECTION_ASKING] = opening_await,  [CONNECTION_OPENING] = opening_step,
		[CONNECTION_REFUSING] = refusal_step, [CONNECTION_RELAY] = step_relay,
		[CONNECTION_HTTP1] = http1_step,      [CONNECTION_HTTP2] = http2_step,
		[CONNECTION_CLOSING] = step_closing,
	};
	struct connection *c = arg;

	if (c->state != CONNECTION_RELAY && server_congested(c->server))
		timer_start(c->turn, CONGESTED_MS);
	else if (c->state < CONNECTION_BROKEN)
		steps[c->state](c);
	if (c->state >= CONNECTION_BROKEN) {
		destroy(c);
		return;
	}
	if (c->upstream.socket)
		bufsock_sync(c->upstream.socket);
	bufsock_sync(c->client);
	note_traffic(c);
}

static void on_timer(UNUSED evutil_socket_t fd, UNUSED short what, void *arg)
{
	struct connection *c = arg;

	c->late = true;
	bufsock_wake(c->turn);
}

/* A few past the limit are told why. The rest only get a reset. */
static void turn_away(struct connection *c)
{
	const struct server *s = c->server;
	AUTO_FREE char *reason = xasprintf("this session has reached its limit of %zu open "
					   "connections; close some and try again",
					   s->connection_max);

	connection_complain(c, REPORT_REFUSED, reason);
	refusal_begin(c, STATUS_UNAVAILABLE, reason);
	if (s->connection_count > s->connection_max + REFUSALS_MAX)
		connection_abort(c);
}

void connection_open(struct server *s, int fd, const union address *from, const union address *to)
{
	struct connection *c = xcalloc(1, sizeof *c);

	c->server = s;
	c->from = *from;
	c->turn = evtimer_new(s->loop, on_turn, c);
	c->timer = evtimer_new(s->loop, on_timer, c);
	c->client = bufsock_new(fd, c->turn);
	LIST_INSERT_HEAD(&s->connections, c, all);
	if (to)
		c->wanted = server_destination(s, to);
	if (++s->connection_count > s->connection_max)
		turn_away(c);
	else if (!to)
		c->state = CONNECTION_PREAMBLE;
	else if (c->wanted.port == DNS_PORT)
		c->state = CONNECTION_DNS;
	else
		opening_ask(c, to);
}
