#include "session/gate/http1.h"

#include <string.h>

#include "base/mem.h"
#include "session/gate/parser.h"
#include "session/gate/refusal.h"
#include "session/gate/reply.h"

/* How far one direction of the present exchange has been written. */
struct progress {
	bool begun, ended, chunked;
};

struct http1 {
	struct connection *connection;
	struct parser from_client, from_server;
	struct exchange *exchange;
	struct progress asked, answered;
	bool upgraded;
	bool reused; /* The server's connection has carried an exchange before. */
	bool last;   /* The client's connection ends with this one. */
};

static void put_text(struct evbuffer *out, const char *text)
{
	evbuffer_add(out, text, strlen(text));
}

static void put_fields(struct evbuffer *out, const struct head *h)
{
	for (size_t i = 0; i < h->count; i++) {
		put_text(out, h->fields[i].name);
		put_text(out, ": ");
		put_text(out, h->fields[i].value);
		put_text(out, "\r\n");
	}
	put_text(out, "\r\n");
}

static void put_head(struct evbuffer *out, const struct head *h)
{
	if (h->method)
		evbuffer_add_printf(out, "%s %s HTTP/1.%d\r\n", h->method, h->target, !h->old);
	else
		evbuffer_add_printf(out, "HTTP/1.%d %03d %s\r\n", !h->old, h->status,
				    h->reason ? h->reason : "");
	put_fields(out, h);
}

static void put_body(struct bufsock *w, struct http_message *f, struct progress *p)
{
	size_t size = evbuffer_get_length(f->body);

	if (p->ended || bufsock_full(w))
		return;
	if (p->chunked && size > 0)
		evbuffer_add_printf(w->out, "%zx\r\n", size);
	evbuffer_add_buffer(w->out, f->body);
	if (p->chunked && size > 0)
		put_text(w->out, "\r\n");
	if (p->chunked && f->ended) {
		put_text(w->out, "0\r\n");
		put_fields(w->out, &f->trailers);
	}
	p->ended = f->ended;
}

static void take_body(struct parser *p, struct http_message *f)
{
	evbuffer_add_buffer(f->body, p->body);
	if (p->ended) {
		f->trailers = head_take(&p->trailers);
		f->ended = true;
	}
}

/* After a switch to HTTP/2 or TLS, requests would go by unseen. */
static void vet_upgrade(const struct connection *c, struct head *h)
{
	const char *to = head_get(h, "Upgrade");

	if (!to || (head_count(h, "Upgrade") == 1 && strcasecmp(to, "websocket") == 0))
		return;
	if (c->http_only || head_count(h, "Upgrade") > 1 || strcasestr(to, "h2") ||
	    strcasestr(to, "tls") || strcasestr(to, "http")) {
		head_set(h, "Upgrade", NULL);
		head_set(h, "HTTP2-Settings", NULL);
		head_set(h, "Connection", NULL);
	}
}

static void begin_request(struct http1 *h)
{
	struct head *head = &h->exchange->request.head;

	*head = head_take(&h->from_client.head);
	vet_upgrade(h->connection, head);
	/* A proxy client's next request on this connection could be for another host. */
	if (h->connection->entrance == ENTERED_BY_URL) {
		head_set(head, "Proxy-Connection", NULL);
		head_set(head, "Proxy-Authorization", NULL);
		h->last = true;
	}
	const char *length = head_get(head, "Content-Length");
	exchange_begin(h->exchange, h->from_client.chunked ? -1
				    : length               ? strtoll(length, NULL, 10)
							   : 0);
}

static void read_request(struct http1 *h)
{
	struct bufsock *client = h->connection->client;
	struct parser *p = &h->from_client;
	struct exchange *x = h->exchange;

	if (x->request.ended || p->error || !exchange_wants_request(x))
		return;
	parser_feed(p, client->in, client->ended);
	if (p->error) {
		AUTO_FREE char *reason = xasprintf("the request is malformed: %s", p->error);
		bool gone = client->ended && evbuffer_get_length(client->in) == 0;

		exchange_refuse(x, gone ? REPORT_NOTHING : REPORT_REFUSED,
				p->too_large ? STATUS_TOO_LARGE : STATUS_BAD_REQUEST, reason);
		return;
	}
	if (p->has_head && !x->request.begun)
		begin_request(h);
	take_body(p, &x->request);
}

/* Servers close idle connections, and a request can wait long for the user. */
static void drop_if_stale(struct http1 *h)
{
	const struct upstream *u = &h->connection->upstream;

	if (!h->asked.begun && u->state == UPSTREAM_READY &&
	    (u->socket->ended || evbuffer_get_length(u->socket->in) > 0)) {
		upstream_drop(h->connection, false);
		h->reused = false;
	}
}

static void write_request(struct http1 *h)
{
	struct connection *c = h->connection;
	struct exchange *x = h->exchange;

	if (!h->asked.begun) {
		if (!exchange_reach(x))
			return;
		put_head(c->upstream.socket->out, &x->request.head);
		h->asked = (struct progress){ .begun = true, .chunked = h->from_client.chunked };
		h->from_server.bodiless = x->bodiless;
	}
	put_body(c->upstream.socket, &x->request, &h->asked);
	/* Whether it is a half-close or a client that has left, the server is the one to judge. */
	if (h->asked.ended && c->client->ended && evbuffer_get_length(c->client->in) == 0 &&
	    !h->upgraded)
		c->upstream.socket->finishing = true;
}

static void fail_response(struct http1 *h, const char *error)
{
	AUTO_FREE char *reason = xasprintf("its response is malformed: %s", error);

	/* A client that loses the race with an idle time-out retries by itself, if it sees the
	 * same. */
	if ((h->reused && !h->from_server.begun) || h->connection->client->ended)
		connection_enter(h->connection,
				 h->answered.begun ? CONNECTION_BROKEN : CONNECTION_CLOSING);
	else
		exchange_refuse(h->exchange, REPORT_UNREACHABLE, STATUS_BAD_GATEWAY, reason);
}

static bool pass_interim(struct http1 *h)
{
	struct parser *p = &h->from_server;

	if (!p->ended || p->head.status < 100 || p->head.status >= 200 || p->head.status == 101)
		return false;
	reply_clean(h->exchange, &p->head);
	put_head(h->connection->client->out, &p->head);
	parser_reset(p);
	p->bodiless = h->exchange->bodiless;
	return true;
}

static void read_response(struct http1 *h)
{
	struct bufsock *server = h->connection->upstream.socket;
	struct parser *p = &h->from_server;
	struct exchange *x = h->exchange;

	do {
		if (x->arriving.ended || !exchange_wants_response(x) ||
		    bufsock_full(h->connection->client))
			return;
		parser_feed(p, server->in, server->ended && !server->broken);
	} while (pass_interim(h));
	if (p->has_head && !x->arriving.begun) {
		h->upgraded = p->head.status == 101;
		if (p->head.status < 100 ||
		    (h->upgraded && !head_get(&x->request.head, "Upgrade"))) {
			h->upgraded = false;
			fail_response(h, "its status makes no sense");
			return;
		}
		x->arriving.head = head_take(&p->head);
		x->arriving.begun = true;
	}
	bool starved = evbuffer_get_length(p->body) == 0;
	if (!h->upgraded)
		take_body(p, &x->arriving);
	/* What came before the fault is passed on first. */
	if (starved && (p->error || (server->broken && !p->ended)))
		fail_response(h, p->error ? p->error : "the connection was reset");
	else if (p->error || server->broken)
		bufsock_wake(h->connection->turn);
}

static void begin_response(struct http1 *h)
{
	struct exchange *x = h->exchange;
	struct head *head = &x->response.head;

	h->last |= x->state == EXCHANGE_SETTLED;
	if (!x->bodiless && !h->upgraded && !head_get(head, "Content-Length")) {
		bool until_close = !h->from_server.chunked && !h->from_server.sized;

		h->answered.chunked = !head->old && !x->request.head.old && !until_close;
		h->last |= !h->answered.chunked;
		head_set(head, "Transfer-Encoding", h->answered.chunked ? "chunked" : NULL);
	}
	if (h->last && !h->upgraded)
		head_set(head, "Connection", "close");
	put_head(h->connection->client->out, head);
	h->answered.begun = true;
}

static void finish(struct http1 *h)
{
	struct connection *c = h->connection;

	if (h->last || !h->asked.ended || !h->from_client.keep_alive ||
	    !h->from_server.keep_alive) {
		connection_enter(c, CONNECTION_CLOSING);
		return;
	}
	exchange_free(mem_take(&h->exchange));
	parser_reset(&h->from_client);
	parser_reset(&h->from_server);
	h->asked = h->answered = (struct progress){ 0 };
	h->reused = true;
	bufsock_wake(c->turn);
}

static void write_response(struct http1 *h)
{
	struct exchange *x = h->exchange;
	struct bufsock *client = h->connection->client;

	if (x->owes_continue)
		put_text(client->out, "HTTP/1.1 100 Continue\r\n\r\n");
	x->owes_continue = false;
	if (!x->response.begun)
		return;
	if (!h->answered.begun)
		begin_response(h);
	put_body(client, &x->response, &h->answered);
	if (h->answered.ended && h->upgraded)
		client->finishing = true;
	else if (h->answered.ended)
		finish(h);
}

/* What follows a 101 from the server is a body without an end, which the filter knows to read. */
static void step_tunnel(struct http1 *h)
{
	struct connection *c = h->connection;
	struct bufsock *server = c->upstream.socket;
	struct http_message *down = &h->exchange->arriving;

	if (h->asked.ended)
		bufsock_pass(c->client, server);
	if (exchange_wants_response(h->exchange)) {
		evbuffer_add_buffer(down->body, server->in);
		down->ended = server->ended;
	}
	if (c->client->finished && (server->finished || server->broken || server->deaf))
		c->state = CONNECTION_GONE;
}

static void talk_to_server(struct http1 *h)
{
	write_request(h);
	if (h->asked.begun && !h->upgraded)
		read_response(h);
	if (h->upgraded)
		step_tunnel(h);
}

static struct http1 *http1_new(struct connection *c)
{
	struct http1 *h = xcalloc(1, sizeof *h);

	h->connection = c;
	parser_init(&h->from_client, false);
	parser_init(&h->from_server, true);
	return h;
}

static bool is_abandoned(const struct connection *c, const struct exchange *x)
{
	bool held = x && x->state < EXCHANGE_SETTLED && x->question.held;

	return c->client->broken || c->client->deaf || (held && bufsock_abandoned(c->client));
}

void http1_step(struct connection *c)
{
	struct http1 *h = c->http1 ? c->http1 : (c->http1 = http1_new(c));

	if (is_abandoned(c, h->exchange)) {
		c->state = CONNECTION_BROKEN;
		return;
	}
	drop_if_stale(h);
	if (!h->exchange && evbuffer_get_length(c->client->in) == 0) {
		if (c->client->ended)
			connection_enter(c, CONNECTION_CLOSING);
		return;
	}
	if (!h->exchange)
		h->exchange = exchange_new(c);
	struct exchange *x = h->exchange;
	read_request(h);
	exchange_step(x);
	if (x->state == EXCHANGE_CLEARED) {
		talk_to_server(h);
		exchange_step(x);
	}
	if (c->state != CONNECTION_HTTP1)
		return;
	if (x->state == EXCHANGE_BROKEN)
		c->state = CONNECTION_BROKEN;
	else
		write_response(h);
}

void http1_free(struct http1 *h)
{
	if (!h)
		return;
	exchange_free(h->exchange);
	parser_free(&h->from_client);
	parser_free(&h->from_server);
	free(h);
}
