#include "session/gate/exchange.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/gate/model_call.h"
#include "session/gate/refusal.h"
#include "session/gate/reply.h"
#include "session/gate/swap.h"
#include "session/policy/rule.h"

struct exchange *exchange_new(struct connection *c)
{
	struct exchange *x = xcalloc(1, sizeof *x);

	x->connection = c;
	x->request.body = bufsock_buffer();
	x->arriving.body = bufsock_buffer();
	x->response.body = bufsock_buffer();
	return x;
}

static void free_message(struct http_message *f)
{
	head_free(&f->head);
	head_free(&f->trailers);
	evbuffer_free(f->body);
}

void exchange_free(struct exchange *x)
{
	if (!x)
		return;
	server_forget(x->connection->server, &x->question);
	free_message(&x->request);
	free_message(&x->arriving);
	free_message(&x->response);
	message_free(x->terms);
	strv_free(&x->secrets);
	echoes_free(&x->echoes);
	model_call_end(x);
	body_filter_free(x->filter);
	free(x->meter);
	free(x);
}

void exchange_refuse(struct exchange *x, enum report report, int status, const char *reason)
{
	if (x->state >= EXCHANGE_SETTLED)
		return;
	connection_complain(x->connection, report, reason);
	reply_refuse(x, status, reason);
	server_forget(x->connection->server, &x->question);
	bufsock_wake(x->connection->turn);
}

bool exchange_reach(struct exchange *x)
{
	const struct upstream *u = &x->connection->upstream;

	if (upstream_step(x->connection) == UPSTREAM_FAILED)
		exchange_refuse(x, REPORT_NOTHING, u->status, u->failure);
	return u->state == UPSTREAM_READY;
}

static bool names_host(const struct exchange *x, const char *authority)
{
	struct endpoint named;

	return !authority || (address_endpoint(authority, strlen(authority), &named) &&
			      strcmp(named.host, x->connection->wanted.host) == 0);
}

/* A server believes a full URL over the Host header, so it is checked and then taken out. */
static bool shorten_target(struct exchange *x)
{
	struct head *h = &x->request.head;
	struct endpoint named;

	if (h->target[0] == '/' ||
	    (strcmp(h->target, "*") == 0 && strcmp(h->method, "OPTIONS") == 0))
		return true;
	const char *rest = head_split_url(h->target, &named);
	if (!rest || strcmp(named.host, x->connection->wanted.host) != 0)
		return false;
	AUTO_FREE char *path = xasprintf("%s%s", *rest == '/' ? "" : "/", rest);
	head_replace(&h->target, path);
	return true;
}

static bool check_host(struct exchange *x)
{
	struct head *h = &x->request.head;
	const char *host = head_get(h, "Host"), *authority = head_get(h, ":authority");

	if (!h->target || strcmp(h->method, "CONNECT") == 0) {
		exchange_refuse(x, REPORT_REFUSED, STATUS_FORBIDDEN,
				"CONNECT would open a tunnel to a host that was not approved");
	} else if (head_count(h, "Host") > 1 || (!host && !authority && !h->old)) {
		exchange_refuse(x, REPORT_REFUSED, STATUS_BAD_REQUEST,
				"a request needs exactly one Host header");
	} else if (!names_host(x, host) || !names_host(x, authority)) {
		AUTO_FREE char *reason = xasprintf("the request's Host names another host, %.255s",
						   names_host(x, host) ? authority : host);

		exchange_refuse(x, REPORT_REFUSED, STATUS_FORBIDDEN, reason);
	} else if (!shorten_target(x)) {
		exchange_refuse(x, REPORT_REFUSED, STATUS_FORBIDDEN,
				"the request's URL names another host");
	}
	return x->state != EXCHANGE_SETTLED;
}

static bool may_use(const struct exchange *x, const struct credential *c)
{
	const struct head *h = &x->request.head;

	return x->connection->confidential && strv_has(&x->connection->secrets, c->name) &&
	       (head_get(h, "Host") || head_get(h, ":authority")) &&
	       strcmp(h->method, "TRACE") != 0 && strcmp(h->method, "TRACK") != 0;
}

static struct swap swap_of(struct exchange *x)
{
	return (struct swap){ &x->request.head, x->whole ? x->request.body : NULL, &x->echoes };
}

/* Some servers believe these over the request line, which is all that a rule sees. */
static bool overrides_itself(const struct head *h)
{
	static const char *const names[] = { "X-HTTP-Method-Override", "X-HTTP-Method",
					     "X-Method-Override", "X-Original-URL",
					     "X-Rewrite-URL" };

	for (size_t i = 0; i < COUNT(names); i++)
		if (head_get(h, names[i]))
			return true;
	return false;
}

static const char *conversation_of(const struct head *h, const struct strv *headers)
{
	for (size_t i = 0; i < headers->count; i++)
		if (head_get(h, headers->items[i]))
			return head_get(h, headers->items[i]);
	return "";
}

static void ask(struct exchange *x)
{
	struct connection *c = x->connection;
	const struct keyring *keys = &c->server->keys;
	AUTO_STRV struct strv stray = { 0 };
	struct swap swap = swap_of(x);

	for (size_t i = 0; i < keys->count; i++) {
		const struct credential *k = &keys->items[i];

		if (may_use(x, k) && swap_finds(&swap, k))
			strv_add(&x->secrets, k->name);
		else if (swap_glimpses(swap.head, k))
			strv_add(&stray, k->name);
	}
	x->asked = ++c->server->last_id;
	struct gate_request request = {
		x->asked,   c->id, head_describe(swap.head->method, swap.head->target),
		x->secrets, stray, ""
	};

	text_copy(request.conversation, sizeof request.conversation,
		  conversation_of(swap.head, &c->server->setup->conversation_headers));
	request.line.ambiguous |= overrides_itself(swap.head);
	server_ask(c->server, &x->question, x->asked, c->turn, MESSAGE_AT(gate_request, &request));
	free(request.line.path);
	x->state = EXCHANGE_ASKING;
}

static bool needs_body(const struct exchange *x)
{
	const struct keyring *keys = &x->connection->server->keys;

	for (size_t i = 0; i < keys->count; i++)
		if (may_use(x, &keys->items[i]) &&
		    swap_needs_body(&x->request.head, &keys->items[i]))
			return true;
	return false;
}

void exchange_begin(struct exchange *x, int64_t length)
{
	const struct connection *c = x->connection;
	struct head *h = &x->request.head;

	x->request.begun = true;
	x->whole = length == 0;
	x->bodiless = strcmp(h->method, "HEAD") == 0;
	if (c->refusal) {
		exchange_refuse(x, REPORT_NOTHING, c->refusal_status, c->refusal);
	} else if (!check_host(x)) {
		return;
	} else if (length == 0 || length > EXCHANGE_HELD_MAX || !needs_body(x)) {
		ask(x);
	} else if (head_lists(h, "Expect", "100-continue")) {
		head_set(h, "Expect", NULL);
		x->owes_continue = true;
	}
}

/* An echo can only be found in what the gate can unpack. */
static void limit_encodings(struct head *h)
{
	static const char *const opaque[] = { "br", "zstd", "*", "compress", "dcb", "dcz" };
	const char *readable = head_lists(h, "Accept-Encoding", "gzip") ? "gzip" : "identity";

	for (size_t i = 0; i < COUNT(opaque); i++)
		if (head_lists(h, "Accept-Encoding", opaque[i]))
			head_set(h, "Accept-Encoding", readable);
	if (head_get(h, "grpc-accept-encoding"))
		head_set(h, "grpc-accept-encoding", "identity");
	head_set(h, "Sec-WebSocket-Extensions", NULL);
}

static void name_alias(struct head *h, const struct endpoint *alias)
{
	struct rule_text authority = rule_endpoint(alias->host, alias->port);

	if (head_get(h, "Host"))
		head_set(h, "Host", authority.text);
	if (head_get(h, ":authority"))
		head_set(h, ":authority", authority.text);
}

static void take_verdict(struct exchange *x)
{
	const struct connection *c = x->connection;
	struct swap swap = swap_of(x);
	struct err e;

	if (!x->question.answer->allow) {
		exchange_refuse(x, REPORT_NOTHING, STATUS_FORBIDDEN, x->question.answer->reason);
	} else if (swap_apply(&swap, &c->server->keys, &x->secrets, &e) < 0) {
		exchange_refuse(x, REPORT_REFUSED, STATUS_FORBIDDEN, e.text);
	} else {
		x->state = EXCHANGE_CLEARED;
		x->terms = mem_take(&x->question.answer);
		x->capture = *x->terms->login;
		if (x->capture || (c->confidential && c->secrets.count > 0))
			limit_encodings(swap.head);
		if (c->upstream.alias.host[0])
			name_alias(swap.head, &c->upstream.alias);
		model_call_begin(x);
	}
	server_forget(c->server, &x->question);
}

void exchange_step(struct exchange *x)
{
	if (!x->request.begun && x->state != EXCHANGE_SETTLED)
		return;
	if (x->state == EXCHANGE_GATHERING && (x->request.ended || !exchange_wants_request(x))) {
		x->whole = x->request.ended;
		ask(x);
	}
	if (x->state == EXCHANGE_ASKING && x->question.answer)
		take_verdict(x);
	if (x->state == EXCHANGE_CLEARED && x->arriving.begun && !x->response.ended)
		reply_step(x);
	if (x->state >= EXCHANGE_SETTLED) {
		bufsock_discard(x->request.body);
		bufsock_discard(x->arriving.body);
	}
}

bool exchange_wants_request(const struct exchange *x)
{
	return evbuffer_get_length(x->request.body) <=
	       (x->state == EXCHANGE_GATHERING ? EXCHANGE_HELD_MAX : BUFSOCK_FULL);
}

bool exchange_wants_response(const struct exchange *x)
{
	return evbuffer_get_length(x->arriving.body) < BUFSOCK_FULL;
}
