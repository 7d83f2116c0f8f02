#include "session/gate/opening.h"

#include <string.h>

#include "base/mem.h"
#include "session/gate/head.h"
#include "session/gate/refusal.h"

/*
 * How long a client may be silent, or leave a line unfinished, before it counts as no web client.
 */
enum { PATIENCE_MS = 300 };

static const char *first_bytes(const struct connection *c)
{
	return (const char *)evbuffer_pullup(c->client->in, -1);
}

bool opening_sniff(struct connection *c)
{
	size_t size = evbuffer_get_length(c->client->in);

	if (c->sniff.protocol == PROTOCOL_UNKNOWN && size != c->sniffed) {
		sniff_bytes((const uint8_t *)first_bytes(c), size, &c->sniff);
		c->sniffed = size;
	}
	if (c->sniff.protocol == PROTOCOL_UNKNOWN && c->client->ended) {
		c->sniff.protocol = size > 0 && !c->sniff.textual ? PROTOCOL_TLS : PROTOCOL_OTHER;
		c->sniff.malformed = true;
	}
	return c->sniff.protocol != PROTOCOL_UNKNOWN;
}

bool opening_is_web(const struct connection *c)
{
	return c->wanted.port == 80 || c->wanted.port == 443;
}

void opening_ask(struct connection *c, const union address *to)
{
	struct gate_connect ask = {
		.id = c->id = ++c->server->last_id,
		.wanted = c->wanted,
		.origin.from = address_as_endpoint(&c->from),
		.proxied = routing_proxy(&c->server->setup->routes, &c->wanted),
	};

	if (to)
		ask.origin.to = address_as_endpoint(to);
	server_ask(c->server, &c->question, c->id, c->turn, MESSAGE_AT(gate_connect, &ask));
	connection_enter(c, CONNECTION_ASKING);
}

static bool read_connect(struct connection *c, const char *target)
{
	struct evbuffer *in = c->client->in;
	struct evbuffer_ptr end = evbuffer_search(in, "\r\n\r\n", 4, NULL);

	if (end.pos < 0)
		return !c->client->ended && evbuffer_get_length(in) < SNIFF_MAX;
	if (!address_endpoint(target, strlen(target), &c->wanted) || c->wanted.port == 0)
		return false;
	evbuffer_drain(in, (size_t)end.pos + 4);
	c->sniff = (struct sniff){ 0 };
	c->sniffed = 0;
	c->entrance = ENTERED_BY_CONNECT;
	return true;
}

static bool read_preamble(struct connection *c)
{
	if (c->sniff.protocol != PROTOCOL_HTTP1)
		return false;
	const char *bytes = first_bytes(c);
	AUTO_FREE char *target = xstrndup(bytes + c->sniff.target_at, c->sniff.target_size);
	if (c->sniff.method_size == 7 && memcmp(bytes + c->sniff.method_at, "CONNECT", 7) == 0)
		return read_connect(c, target);
	if (strncasecmp(target, "http://", 7) != 0 || !head_split_url(target, &c->wanted))
		return false;
	c->wanted.port = c->wanted.port ? c->wanted.port : 80;
	c->entrance = ENTERED_BY_URL;
	return true;
}

void opening_preamble(struct connection *c)
{
	if (!opening_sniff(c))
		return;
	if (!read_preamble(c))
		refusal_begin(
			c, STATUS_BAD_REQUEST,
			"this port is an HTTP proxy; send CONNECT HOST:PORT or an http:// URL");
	else if (c->entrance != ENTERED_DIRECTLY)
		opening_ask(c, NULL);
}

static void announce(struct connection *c)
{
	struct gate_seen seen = { c->id, .sent = (int64_t)evbuffer_get_length(c->client->in) };
	AUTO_FREE char *method = NULL;

	c->announced = true;
	if (c->sniff.protocol == PROTOCOL_HTTP1) {
		const char *bytes = first_bytes(c);
		AUTO_FREE char *target = xstrndup(bytes + c->sniff.target_at, c->sniff.target_size);
		struct endpoint named;
		const char *path = head_split_url(target, &named);

		method = xstrndup(bytes + c->sniff.method_at, c->sniff.method_size);
		seen.line = head_describe(method, path ? path : target);
	}
	channel_send(c->server->channel, MESSAGE_AT(gate_seen, &seen));
	free(seen.line.path);
}

static void accept_terms(struct connection *c, const struct gate_answer *answer)
{
	c->http_only = answer->http_only;
	c->terminate = answer->terminate || c->http_only || *answer->alias.host;
	c->upstream.alias = answer->alias;
	strv_add_all(&c->secrets, answer->secrets.items);
	if (c->entrance == ENTERED_BY_CONNECT) {
		evbuffer_add_printf(c->client->out, "HTTP/1.1 200 Connection established\r\n\r\n");
		c->entrance = ENTERED_DIRECTLY;
	}
	connection_enter(c, CONNECTION_OPENING);
	connection_wait(c, PATIENCE_MS);
}

/* An end of input is only a half-close while a rule may still answer at once. */
void opening_await(struct connection *c)
{
	struct question *q = &c->question;

	if (q->held && !c->announced && evbuffer_get_length(c->client->in) > 0 && opening_sniff(c))
		announce(c);
	if (c->client->broken || (q->held && bufsock_abandoned(c->client))) {
		c->state = CONNECTION_GONE;
		return;
	}
	if (!q->answer)
		return;
	if (!q->answer->allow)
		refusal_begin(c, STATUS_FORBIDDEN, q->answer->reason);
	else
		accept_terms(c, q->answer);
	server_forget(c->server, q);
}

PRINTF(2, 3) static void object(struct connection *c, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	AUTO_FREE char *reason = xvasprintf(fmt, args);
	va_end(args);
	connection_complain(c, REPORT_REFUSED, reason);
	refusal_begin(c, STATUS_FORBIDDEN, reason);
}

/* Dials, unless that is under way. True once the server is there. */
static bool reach(struct connection *c)
{
	enum upstream_state state = upstream_step(c);

	if (state == UPSTREAM_FAILED)
		refusal_begin(c, c->upstream.status, c->upstream.failure);
	return state == UPSTREAM_READY;
}

static void open_relay(struct connection *c)
{
	if (c->http_only) {
		object(c, "its rules name methods or paths, and this is not HTTP");
	} else if (reach(c)) {
		evbuffer_drain(c->client->in, c->forwarded);
		connection_enter(c, CONNECTION_RELAY);
	}
}

/* The server chooses among the client's protocols, so that none has to be translated. */
static void open_terminated(struct connection *c)
{
	c->upstream.secure = true;
	c->upstream.alpn = c->sniff.alpn & (ALPN_HTTP1 | ALPN_HTTP2);
	if (!reach(c))
		return;
	bool http2 = tls_speaks_http2(c->upstream.socket);
	c->upstream.alpn &= http2 ? ALPN_HTTP2 : ALPN_HTTP1;
	c->confidential = c->sniff.sni[0] || address_is_literal(c->wanted.host);
	if (tls_accept(&c->server->tls, c->client, c->wanted.host, http2 ? ALPN_HTTP2 : ALPN_HTTP1))
		connection_enter(c, http2 ? CONNECTION_HTTP2 : CONNECTION_HTTP1);
	else
		c->state = CONNECTION_BROKEN;
}

static void open_tls(struct connection *c)
{
	const struct sniff *hello = &c->sniff;

	if (hello->malformed)
		object(c, "its TLS ClientHello cannot be read");
	else if (hello->sni[0] && strcmp(hello->sni, c->wanted.host) != 0)
		object(c, "its TLS handshake names another host, %s", hello->sni);
	else if (c->terminate && hello->alpn != ALPN_OTHER)
		open_terminated(c);
	else
		open_relay(c);
}

static void open_plain_http(struct connection *c)
{
	if (c->forwarded > 0) {
		object(c, "its HTTP request line came too slowly to be checked");
		return;
	}
	c->confidential = address_names_loopback(c->upstream.alias.host);
	connection_enter(c,
			 c->sniff.protocol == PROTOCOL_HTTP2 ? CONNECTION_HTTP2 : CONNECTION_HTTP1);
}

/*
 * The server may speak first, and the client may await a reply to a few letters. Both go through,
 * while the client's first line is still watched: its end never passes unjudged.
 */
static void open_unknown(struct connection *c)
{
	size_t size = evbuffer_get_length(c->client->in);

	if (c->http_only || (opening_is_web(c) && !c->late) || (size > 0 && !c->sniff.textual))
		return;
	if (!reach(c))
		return;
	struct bufsock *server = c->upstream.socket;
	bufsock_pass(server, c->client);
	if (size > c->forwarded) {
		const char *bytes = first_bytes(c);

		if (c->late || c->forwarded > 0 || bytes[0] < 'A' || bytes[0] > 'Z') {
			evbuffer_add(server->out, bytes + c->forwarded, size - c->forwarded);
			c->forwarded = size;
		}
	}
	if (server->broken && bufsock_spent(c->client, server))
		c->state = CONNECTION_BROKEN;
}

void opening_step(struct connection *c)
{
	if (c->client->broken)
		c->state = CONNECTION_BROKEN;
	else if (!opening_sniff(c))
		open_unknown(c);
	else if (c->sniff.protocol == PROTOCOL_TLS)
		open_tls(c);
	else if (c->sniff.protocol == PROTOCOL_HTTP1 || c->sniff.protocol == PROTOCOL_HTTP2)
		open_plain_http(c);
	else
		open_relay(c);
}
