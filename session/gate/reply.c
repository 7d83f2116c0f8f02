#include "session/gate/reply.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/percent.h"
#include "secrets/seal.h"
#include "secrets/tokens.h"
#include "session/gate/model_call.h"
#include "session/gate/refusal.h"

#define AUTO_SET __attribute__((cleanup(echo_set_free)))

static void set_length(struct http_message *f)
{
	char length[24];

	snprintf(length, sizeof length, "%zu", evbuffer_get_length(f->body));
	head_set(&f->head, "transfer-encoding", NULL);
	head_set(&f->head, "content-length", length);
}

static void reply_with(struct exchange *x, int status, const char *type, const char *body)
{
	struct http_message *f = &x->response;

	x->state = EXCHANGE_SETTLED;
	head_free(&f->head);
	bufsock_discard(f->body);
	f->head.status = status;
	f->begun = f->ended = true;
	evbuffer_add(f->body, body, strlen(body));
	head_set(&f->head, "content-type", type);
	set_length(f);
	x->bodiless = x->request.head.method && strcmp(x->request.head.method, "HEAD") == 0;
	if (x->bodiless)
		bufsock_discard(f->body);
}

static void refuse_in_grpc(struct exchange *x, int status, const char *text)
{
	AUTO_BUF struct buf message = { 0 };

	percent_encode(&message, text, strlen(text), " :;,()/");
	reply_with(x, 200, "application/grpc", "");
	/* UNAVAILABLE and PERMISSION_DENIED. */
	head_set(&x->response.head, "grpc-status", status >= STATUS_BAD_GATEWAY ? "14" : "7");
	head_set(&x->response.head, "grpc-message", message.data);
}

/* Many clients show only the status line, and some only the body. */
void reply_refuse(struct exchange *x, int status, const char *reason)
{
	AUTO_FREE char *text = refusal_text(x->connection, status, reason);
	AUTO_FREE char *line = xasprintf("%s\n", text);

	if (x->response.begun) {
		x->state = EXCHANGE_BROKEN;
	} else if (head_begins(&x->request.head, "Content-Type", "application/grpc")) {
		refuse_in_grpc(x, status, text);
	} else {
		reply_with(x, status, "text/plain", line);
		head_replace(&x->response.head.reason, text);
	}
}

/* Only this host's secrets: no other server has seen them, and none may test guesses at them. */
static struct echo_set echoes_of(const struct exchange *x)
{
	const struct connection *c = x->connection;
	struct echo_set set = { 0 };

	echo_set_add(&set, &x->echoes);
	for (size_t i = 0; i < c->secrets.count; i++) {
		const struct credential *k = keyring_find(&c->server->keys, c->secrets.items[i]);

		if (k) {
			echo_set_add(&set, &k->echoes);
			echo_set_add(&set, &k->retired);
		}
	}
	return set;
}

static void clean(const struct echo_set *set, struct head *h)
{
	echo_swap_text(set, &h->reason);
	for (size_t i = 0; i < h->count; i++) {
		echo_swap_text(set, &h->fields[i].name);
		echo_swap_text(set, &h->fields[i].value);
	}
}

void reply_clean(const struct exchange *x, struct head *h)
{
	AUTO_SET struct echo_set set = echoes_of(x);

	clean(&set, h);
}

static bool is_signed_for_s3(const struct exchange *x)
{
	const char *signature = head_get(&x->request.head, "Authorization");

	for (size_t i = 0; signature && i < x->secrets.count; i++)
		if (keyring_find(&x->connection->server->keys, x->secrets.items[i])->sigv4)
			return strstr(signature, "/s3/aws4_request");
	return false;
}

/* An object store sends what was uploaded, whose encoding is part of it and covered by its sums. */
static bool is_stored_object(const struct exchange *x)
{
	const struct head *h = &x->response.head;

	return !x->capture && (h->status == 200 || h->status == 206) &&
	       (is_signed_for_s3(x) || head_get(h, "x-amz-request-id") ||
		head_get(h, "x-goog-stored-content-encoding") || head_get(h, "x-ms-blob-type"));
}

static bool choose_filter(const struct exchange *x, enum body_filter_kind *kind)
{
	const struct head *h = &x->response.head;
	const char *coding = head_get(h, "Content-Encoding"), *type = head_get(h, "Content-Type");

	if (h->status == 101)
		*kind = head_lists(h, "Upgrade", "websocket") ? BODY_FILTER_WEBSOCKET
							      : BODY_FILTER_TUNNEL;
	else if (is_stored_object(x))
		*kind = BODY_FILTER_PLAIN;
	else if (!coding || !*coding || strcasecmp(coding, "identity") == 0)
		*kind = type && (strcmp(type, "application/grpc") == 0 ||
				 head_begins(h, "Content-Type", "application/grpc+"))
				? BODY_FILTER_GRPC
				: BODY_FILTER_PLAIN;
	else if (strcasecmp(coding, "gzip") == 0 || strcasecmp(coding, "x-gzip") == 0)
		*kind = x->capture ? BODY_FILTER_UNPACK : BODY_FILTER_GZIP;
	else if (strcasecmp(coding, "deflate") == 0)
		*kind = x->capture ? BODY_FILTER_UNPACK : BODY_FILTER_DEFLATE;
	else
		return false;
	return head_count(h, "Content-Encoding") <= 1;
}

static void begin(struct exchange *x, const struct echo_set *set)
{
	struct head *h = &x->response.head;
	enum body_filter_kind kind;

	*h = head_take(&x->arriving.head);
	clean(set, h);
	x->bodiless |= h->status == 204 || h->status == 304;
	x->capture &= !x->bodiless && h->status != 101;
	if (!x->bodiless && (set->count > 0 || x->capture)) {
		if (!choose_filter(x, &kind)) {
			exchange_refuse(x, REPORT_REFUSED, STATUS_BAD_GATEWAY,
					"its response is packed in a way that could hide a secret");
			return;
		}
		x->filter = body_filter_new(kind);
		body_filter_meter(x->filter, x->meter);
		if (kind == BODY_FILTER_GZIP || kind == BODY_FILTER_DEFLATE ||
		    (kind == BODY_FILTER_PLAIN && echo_set_resizes(set)))
			head_set(h, "Content-Length", NULL);
	}
	x->response.begun = !x->capture;
}

static enum body_filter_result pass(struct exchange *x, const struct echo_set *set, size_t room)
{
	struct http_message *from = &x->arriving, *to = &x->response;

	if (x->filter)
		return body_filter_run(x->filter, set, from->body, from->ended, to->body, room);
	if (evbuffer_get_length(to->body) >= room)
		return BODY_FILTER_MORE;
	evbuffer_add_buffer(to->body, from->body);
	return from->ended ? BODY_FILTER_DONE : BODY_FILTER_MORE;
}

/* Puts placeholders in a login's response, which then waits until its tokens are stored. */
static void hand_over(struct exchange *x)
{
	struct connection *c = x->connection;
	struct evbuffer *text = x->response.body;
	size_t size = evbuffer_get_length(text);
	AUTO_TOKENS struct tokens found = { 0 };
	struct err e;

	if (x->response.head.status < STATUS_BAD_REQUEST &&
	    tokens_disguise(size ? (const char *)evbuffer_pullup(text, -1) : "", size,
			    x->terms->login, x->terms->token_member, x->terms->refresh_placeholder,
			    &found, &e) < 0) {
		exchange_refuse(x, REPORT_REFUSED, STATUS_FORBIDDEN, e.text);
		return;
	}
	if (found.body) {
		bufsock_discard(text);
		evbuffer_add(text, found.body, strlen(found.body));
	}
	AUTO_FREE char *access = seal_close_for(c->server->seal_pair, found.access);
	AUTO_FREE char *refresh = seal_close_for(c->server->seal_pair, found.refresh);

	server_ask(c->server, &x->question, 0, c->turn,
		   MESSAGE(gate_tokens, c->id, x->asked, access, refresh, found.access_placeholder,
			   found.refresh_placeholder, found.account));
}

/* It is searched once more, so that a token that has just been stored cannot get through. */
static void release(struct exchange *x, const struct echo_set *set)
{
	struct http_message *f = &x->response;

	if (!x->question.answer->allow) {
		exchange_refuse(x, REPORT_NOTHING, STATUS_FORBIDDEN, x->question.answer->reason);
		return;
	}
	bufsock_discard(x->arriving.body);
	evbuffer_add_buffer(x->arriving.body, f->body);
	echo_swap(set, x->arriving.body, f->body, ECHO_LAST);
	clean(set, &f->head);
	head_set(&f->head, "Content-Encoding", NULL);
	set_length(f);
	f->begun = f->ended = true;
}

static void capture(struct exchange *x, const struct echo_set *set)
{
	if (x->question.answer)
		release(x, set);
	if (x->question.owner || x->state != EXCHANGE_CLEARED)
		return;
	enum body_filter_result result = pass(x, &(struct echo_set){ 0 }, EXCHANGE_HELD_MAX);
	if (result == BODY_FILTER_CORRUPT ||
	    evbuffer_get_length(x->response.body) >= EXCHANGE_HELD_MAX)
		exchange_refuse(x, REPORT_REFUSED, STATUS_BAD_GATEWAY,
				"its response to a login is damaged or over 1 MB");
	else if (result == BODY_FILTER_DONE)
		hand_over(x);
}

void reply_step(struct exchange *x)
{
	AUTO_SET struct echo_set set = echoes_of(x);

	if (x->response.head.status == 0)
		begin(x, &set);
	if (x->state != EXCHANGE_CLEARED)
		return;
	if (x->capture) {
		capture(x, &set);
		return;
	}
	enum body_filter_result result = pass(x, &set, BUFSOCK_FULL);
	if (result == BODY_FILTER_DONE)
		model_call_end(x);
	else
		model_call_report(x);
	if (result == BODY_FILTER_CORRUPT) {
		exchange_refuse(x, REPORT_REFUSED, STATUS_BAD_GATEWAY, "its response is damaged");
	} else if (result == BODY_FILTER_DONE) {
		x->response.trailers = head_take(&x->arriving.trailers);
		clean(&set, &x->response.trailers);
		x->response.ended = true;
	}
}
