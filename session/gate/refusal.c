#include "session/gate/refusal.h"

#include <string.h>

#include "base/mem.h"
#include "session/gate/opening.h"
#include "session/policy/rule.h"

enum { TEXT_MAX = 900, WEB_PATIENCE_MS = 3000, PATIENCE_MS = 300, SSH_DISCONNECT = 1 };

char *refusal_text(const struct connection *c, int status, const char *reason)
{
	const char *verb = status == STATUS_BAD_GATEWAY ? "could not reach" : "refused";
	const struct endpoint *to = &c->wanted;
	char *text = *to->host ? xasprintf("bellglass %s %s: %.*s", verb,
					   rule_endpoint(to->host, to->port).text, TEXT_MAX, reason)
			       : xasprintf("bellglass refused this: %.*s", TEXT_MAX, reason);

	for (char *at = text; *at; at++)
		if (*at < ' ' || *at > '~')
			*at = '?';
	return text;
}

static void say_to_proxy_client(const struct connection *c, int status, const char *reason)
{
	AUTO_FREE char *text = refusal_text(c, status, reason);

	evbuffer_add_printf(c->client->out,
			    "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
			    "Connection: close\r\n\r\n%s\n",
			    status, text, strlen(text) + 1, text);
}

void refusal_begin(struct connection *c, int status, const char *reason)
{
	c->refusal_status = status;
	c->refusal = xstrdup(reason);
	upstream_drop(c, true);
	if (c->entrance == ENTERED_BY_CONNECT) {
		say_to_proxy_client(c, status, c->refusal);
		connection_enter(c, CONNECTION_CLOSING);
		return;
	}
	connection_enter(c, CONNECTION_REFUSING);
	connection_wait(c, opening_is_web(c) ? WEB_PATIENCE_MS : PATIENCE_MS);
}

static void add_number(struct evbuffer *out, size_t number)
{
	evbuffer_add(out, &(uint32_t){ htonl((uint32_t)number) }, 4);
}

/* RFC 4253, sections 6 and 11.1: a disconnect message may come before any key is agreed. */
static void say_in_ssh(struct evbuffer *out, const char *text)
{
	static const uint8_t zeros[12];
	size_t payload = 1 + 4 + 4 + strlen(text) + 4;
	size_t padding = 4 + (8 - (4 + 1 + payload + 4) % 8) % 8;

	evbuffer_add_printf(out, "SSH-2.0-bellglass\r\n");
	add_number(out, 1 + payload + padding);
	evbuffer_add(out, (uint8_t[]){ (uint8_t)padding, SSH_DISCONNECT }, 2);
	add_number(out, 1); /* The host is not allowed to connect. */
	add_number(out, strlen(text));
	evbuffer_add(out, text, strlen(text));
	add_number(out, 0);
	evbuffer_add(out, zeros, padding);
}

/*
 * libpq hides an error that answers its 8-byte request for encryption, so that is declined first.
 */
static void say_in_postgres(struct connection *c, const char *text)
{
	static const char fields[] = "SFATAL\0C08004\0M";
	struct evbuffer *out = c->client->out;

	if (c->sniffed == 8) {
		evbuffer_add(out, "N", 1);
		evbuffer_drain(c->client->in, c->sniffed);
		c->sniff = (struct sniff){ 0 };
		c->sniffed = 0;
		connection_wait(c, WEB_PATIENCE_MS);
		return;
	}
	evbuffer_add(out, "E", 1);
	add_number(out, 4 + sizeof fields + strlen(text) + 1);
	evbuffer_add(out, fields, sizeof fields - 1);
	evbuffer_add(out, text, strlen(text));
	evbuffer_add(out, "\0", 2);
	connection_enter(c, CONNECTION_CLOSING);
}

/* A TLS alert has no room for words. A client that trusts the session's CA can be given some. */
static void say_in_tls(struct connection *c)
{
	static const uint8_t access_denied[] = { 21, 3, 3, 0, 2, 2, 49 };
	const struct sniff *hello = &c->sniff;
	const char *name = hello->sni[0] ? hello->sni : c->wanted.host;
	bool http2 = hello->alpn & ALPN_HTTP2 && !(hello->alpn & ALPN_HTTP1);

	if (!hello->malformed && hello->alpn != ALPN_OTHER &&
	    tls_accept(&c->server->tls, c->client, name, http2 ? ALPN_HTTP2 : ALPN_HTTP1)) {
		connection_enter(c, http2 ? CONNECTION_HTTP2 : CONNECTION_HTTP1);
		return;
	}
	evbuffer_add(c->client->out, access_denied, sizeof access_denied);
	connection_enter(c, CONNECTION_CLOSING);
}

void refusal_step(struct connection *c)
{
	if (!opening_sniff(c) && !c->late)
		return;
	AUTO_FREE char *text = refusal_text(c, c->refusal_status, c->refusal);
	switch (c->sniff.protocol) {
	case PROTOCOL_HTTP1:
		connection_enter(c, CONNECTION_HTTP1);
		break;
	case PROTOCOL_HTTP2:
		connection_enter(c, CONNECTION_HTTP2);
		break;
	case PROTOCOL_TLS:
		say_in_tls(c);
		break;
	case PROTOCOL_SSH:
		say_in_ssh(c->client->out, text);
		connection_enter(c, CONNECTION_CLOSING);
		break;
	case PROTOCOL_POSTGRES:
		say_in_postgres(c, text);
		break;
	default:
		c->state = CONNECTION_BROKEN;
	}
}
