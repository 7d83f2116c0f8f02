#include "session/gate/http2.h"

#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "session/gate/refusal.h"
#include "session/gate/reply.h"

enum {
	STREAMS_MAX = 128,
	UPLOAD_WINDOW = 256 << 10,
	DOWNLOAD_WINDOW = 2 << 20,
	CONNECTION_WINDOW = 32 << 20,
};

/* A stream as one of the two sessions has it. */
struct leg {
	int32_t id;
	bool open;
	bool deferred;    /* Its body ran dry, and nghttp2 must be told when there is more. */
	size_t owed;      /* Bytes received whose room has not been given back. */
	struct head head; /* The block of headers that is being received. */
	bool too_large;
	struct http_message *in, *out;
};

struct stream {
	struct exchange *exchange;
	struct leg near, far; /* Toward the client, and toward the server. */
	bool answered, reset;
	uint32_t error; /* With which the server closed it. */
	TAILQ_ENTRY(stream) all;
};

struct http2 {
	struct connection *connection;
	nghttp2_session *near, *far;
	TAILQ_HEAD(, stream) streams;
	bool leaving; /* The client has been told to open no more streams. */
};

static struct leg *leg_of(const struct http2 *h, const nghttp2_session *session, struct stream *s)
{
	return session == h->near ? &s->near : &s->far;
}

static struct stream *stream_of(nghttp2_session *session, int32_t id)
{
	return id ? nghttp2_session_get_stream_user_data(session, id) : NULL;
}

static nghttp2_nv pair(const char *name, const char *value)
{
	return (nghttp2_nv){ (uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0 };
}

/* The pairs borrow from the head and from `status`. nghttp2 copies them, in lower case. */
static nghttp2_nv *pairs_of(const struct head *h, char status[12], size_t *count)
{
	nghttp2_nv *pairs = xcalloc(h->count + 2, sizeof *pairs);

	*count = 0;
	if (h->method) {
		pairs[(*count)++] = pair(":method", h->method);
		pairs[(*count)++] = pair(":path", h->target);
	} else if (h->status) {
		snprintf(status, 12, "%d", h->status);
		pairs[(*count)++] = pair(":status", status);
	}
	for (size_t i = 0; i < h->count; i++)
		pairs[(*count)++] = pair(h->fields[i].name, h->fields[i].value);
	return pairs;
}

static ssize_t provide(nghttp2_session *session, int32_t id, uint8_t *bytes, size_t room,
		       uint32_t *flags, UNUSED nghttp2_data_source *source, void *arg)
{
	struct stream *s = stream_of(session, id);

	if (!s)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	struct leg *leg = leg_of(arg, session, s);
	int size = evbuffer_remove(leg->out->body, bytes, room);
	if (!leg->out->ended || evbuffer_get_length(leg->out->body) > 0) {
		leg->deferred = size <= 0;
		return leg->deferred ? NGHTTP2_ERR_DEFERRED : size;
	}
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (leg->out->trailers.count > 0) {
		size_t count;
		AUTO_FREE nghttp2_nv *pairs =
			pairs_of(&leg->out->trailers, (char[12]){ 0 }, &count);

		if (nghttp2_submit_trailer(session, id, pairs, count) == 0)
			*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
	}
	return size;
}

/* NULL if the head is all there is, as in gRPC's errors, which must then end the stream itself. */
static const nghttp2_data_provider *provider_for(const struct http_message *f)
{
	static const nghttp2_data_provider provider = { .read_callback = provide };

	return f->ended && evbuffer_get_length(f->body) == 0 && f->trailers.count == 0 ? NULL
										       : &provider;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
	struct http2 *h = arg;

	if (session != h->near || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;
	struct stream *s = xcalloc(1, sizeof *s);
	struct exchange *x = s->exchange = exchange_new(h->connection);
	s->near = (struct leg){ frame->hd.stream_id, true, .in = &x->request, .out = &x->response };
	s->far = (struct leg){ .in = &x->arriving, .out = &x->request };
	TAILQ_INSERT_TAIL(&h->streams, s, all);
	return nghttp2_session_set_stream_user_data(session, s->near.id, s);
}

/* nghttp2 has checked the names, the values and the pseudo-headers' order, and ends each in NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
		     size_t name_size, const uint8_t *value, size_t size, UNUSED uint8_t flags,
		     void *arg)
{
	struct stream *s = stream_of(session, frame->hd.stream_id);
	const char *key = (const char *)name, *text = (const char *)value;

	if (!s)
		return 0;
	struct leg *leg = leg_of(arg, session, s);
	if (strcmp(key, ":method") == 0)
		head_replace(&leg->head.method, text);
	else if (strcmp(key, ":path") == 0)
		head_replace(&leg->head.target, text);
	else if (strcmp(key, ":status") == 0)
		leg->head.status = (int)strtol(text, NULL, 10);
	else if (!head_add(&leg->head, key, name_size, text, size))
		leg->too_large = true;
	return 0;
}

static void send_interim(struct http2 *h, struct stream *s, struct head *head)
{
	char status[12];
	size_t count;

	reply_clean(s->exchange, head);
	AUTO_FREE nghttp2_nv *pairs = pairs_of(head, status, &count);
	if (s->near.open && !s->answered &&
	    nghttp2_session_get_outbound_queue_size(h->near) < STREAMS_MAX)
		nghttp2_submit_headers(h->near, 0, s->near.id, NULL, pairs, count, NULL);
	head_free(head);
}

static void take_headers(struct http2 *h, struct stream *s, struct leg *leg, bool last)
{
	struct exchange *x = s->exchange;

	if (leg->too_large) {
		exchange_refuse(x, REPORT_REFUSED,
				leg == &s->near ? STATUS_TOO_LARGE : STATUS_BAD_GATEWAY,
				"the headers pass the limit of 64 KB or 256 fields");
	} else if (leg->in->begun) {
		leg->in->trailers = head_take(&leg->head);
	} else if (leg == &s->near) {
		const char *length = head_get(&leg->head, "content-length");

		x->request.head = head_take(&leg->head);
		exchange_begin(x, last ? 0 : length ? strtoll(length, NULL, 10) : -1);
	} else if (leg->head.status < 200) {
		send_interim(h, s, &leg->head);
	} else {
		x->arriving.head = head_take(&leg->head);
		x->arriving.begun = true;
	}
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *arg)
{
	struct stream *s = stream_of(session, frame->hd.stream_id);
	bool last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

	if (!s || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
		return 0;
	struct leg *leg = leg_of(arg, session, s);
	if (frame->hd.type == NGHTTP2_HEADERS)
		take_headers(arg, s, leg, last);
	leg->in->ended |= last;
	return 0;
}

/* Only a stream's own window holds it back, so one that waits for the user blocks no other. */
static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *bytes,
		   size_t size, void *arg)
{
	struct stream *s = stream_of(session, id);

	nghttp2_session_consume_connection(session, size);
	if (s) {
		struct leg *leg = leg_of(arg, session, s);

		evbuffer_add(leg->in->body, bytes, size);
		leg->owed += size;
	}
	return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *arg)
{
	struct http2 *h = arg;
	struct stream *s = stream_of(session, id);

	if (s)
		leg_of(h, session, s)->open = false;
	if (s && session == h->far)
		s->error = error;
	bufsock_wake(h->connection->turn);
	return 0;
}

static nghttp2_session *new_session(struct http2 *h, bool near)
{
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, near ? UPLOAD_WINDOW : DOWNLOAD_WINDOW },
		{ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX },
		{ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
	};
	nghttp2_session_callbacks *callbacks;
	nghttp2_session *session;
	nghttp2_option *option;

	if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&option) != 0)
		abort();
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
	nghttp2_option_set_no_auto_window_update(option, 1);
	nghttp2_option_set_no_closed_streams(option, 1);
	nghttp2_option_set_max_send_header_block_length(option, (size_t)4 * HEAD_MAX);
	if ((near ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&session, callbacks,
									       h, option) != 0)
		abort();
	nghttp2_session_callbacks_del(callbacks);
	nghttp2_option_del(option);
	nghttp2_submit_settings(session, 0, settings, COUNT(settings) - near);
	nghttp2_session_set_local_window_size(session, 0, 0, CONNECTION_WINDOW);
	return session;
}

/* Each of these is false once the session is over. */
static bool receive(nghttp2_session *session, struct bufsock *w)
{
	struct evbuffer_iovec piece;

	while (evbuffer_get_length(w->in) > 0) {
		evbuffer_peek(w->in, -1, NULL, &piece, 1);
		if (nghttp2_session_mem_recv(session, piece.iov_base, piece.iov_len) < 0)
			return false;
		evbuffer_drain(w->in, piece.iov_len);
	}
	return !w->ended;
}

static bool transmit(nghttp2_session *session, struct bufsock *w)
{
	const uint8_t *bytes;
	ssize_t size = 0;

	while (!bufsock_full(w) && (size = nghttp2_session_mem_send(session, &bytes)) > 0)
		evbuffer_add(w->out, bytes, (size_t)size);
	return size >= 0 &&
	       (nghttp2_session_want_read(session) || nghttp2_session_want_write(session));
}

/* The next request dials again. */
static void lose_server(struct http2 *h)
{
	struct stream *s;

	TAILQ_FOREACH (s, &h->streams, all) {
		s->error = s->far.open ? NGHTTP2_CONNECT_ERROR : s->error;
		s->far.open = false;
	}
	nghttp2_session_del(mem_take(&h->far));
	upstream_drop(h->connection, false);
	bufsock_wake(h->connection->turn);
}

static void reset_near(struct http2 *h, struct stream *s, uint32_t error)
{
	if (!s->reset)
		nghttp2_submit_rst_stream(h->near, 0, s->near.id, error);
	s->reset = true;
}

static void cancel_far(struct http2 *h, struct stream *s)
{
	if (!s->far.open)
		return;
	nghttp2_session_set_stream_user_data(h->far, s->far.id, NULL);
	nghttp2_submit_rst_stream(h->far, 0, s->far.id, NGHTTP2_CANCEL);
	s->far.open = false;
}

static void send_request(struct http2 *h, struct stream *s)
{
	struct http_message *request = &s->exchange->request;
	char status[12];
	size_t count;

	if (!exchange_reach(s->exchange))
		return;
	if (!h->far)
		h->far = new_session(h, false);
	/* The server is leaving. The client knows to try such a stream on a new connection. */
	if (!nghttp2_session_check_request_allowed(h->far)) {
		reset_near(h, s, NGHTTP2_REFUSED_STREAM);
		return;
	}
	AUTO_FREE nghttp2_nv *pairs = pairs_of(&request->head, status, &count);
	s->far.id = nghttp2_submit_request(h->far, NULL, pairs, count, provider_for(request), s);
	s->far.open = s->far.id > 0;
}

static void send_response(struct http2 *h, struct stream *s)
{
	struct http_message *response = &s->exchange->response;
	char status[12];
	size_t count;
	AUTO_FREE nghttp2_nv *pairs = pairs_of(&response->head, status, &count);

	nghttp2_submit_response(h->near, s->near.id, pairs, count, provider_for(response));
	s->answered = true;
}

static void tend(nghttp2_session *session, struct leg *leg, bool hungry)
{
	if (!leg->open)
		return;
	if (hungry && leg->owed > 0) {
		nghttp2_session_consume_stream(session, leg->id, leg->owed);
		leg->owed = 0;
	}
	if (leg->deferred && (leg->out->ended || evbuffer_get_length(leg->out->body) > 0)) {
		nghttp2_session_resume_data(session, leg->id);
		leg->deferred = false;
	}
}

static void notice_loss(struct http2 *h, struct stream *s)
{
	struct exchange *x = s->exchange;

	if (s->far.id == 0 || s->far.open || x->state != EXCHANGE_CLEARED)
		return;
	bufsock_discard(x->request.body);
	if (x->arriving.ended)
		return;
	if (s->error == NGHTTP2_CONNECT_ERROR && !x->response.begun)
		exchange_refuse(x, REPORT_UNREACHABLE, STATUS_BAD_GATEWAY,
				"the server closed the connection");
	else
		reset_near(h, s, s->error ? s->error : NGHTTP2_INTERNAL_ERROR);
}

static void step_stream(struct http2 *h, struct stream *s)
{
	struct exchange *x = s->exchange;

	exchange_step(x);
	if (x->owes_continue)
		send_interim(h, s, &(struct head){ .status = 100 });
	x->owes_continue = false;
	if (x->state == EXCHANGE_CLEARED && s->far.id == 0 && !s->reset)
		send_request(h, s);
	notice_loss(h, s);
	if (x->state >= EXCHANGE_SETTLED)
		cancel_far(h, s);
	if (x->state == EXCHANGE_BROKEN)
		reset_near(h, s, NGHTTP2_INTERNAL_ERROR);
	else if (x->response.begun && !s->answered && !s->reset)
		send_response(h, s);
	/* The whole response is out, and nobody is left to read the rest of the request. */
	if (!s->far.open && nghttp2_session_get_stream_local_close(h->near, s->near.id) == 1)
		reset_near(h, s, NGHTTP2_NO_ERROR);
	tend(h->near, &s->near, exchange_wants_request(x));
	tend(h->far, &s->far, exchange_wants_response(x));
}

static void free_stream(struct http2 *h, struct stream *s)
{
	cancel_far(h, s);
	TAILQ_REMOVE(&h->streams, s, all);
	head_free(&s->near.head);
	head_free(&s->far.head);
	exchange_free(s->exchange);
	free(s);
}

/* A refusal holds for this connection alone: the client's next try must be asked about anew. */
static void consider_leaving(struct http2 *h)
{
	int32_t last = nghttp2_session_get_last_proc_stream_id(h->near);
	bool refused = h->connection->refusal || h->connection->upstream.state == UPSTREAM_FAILED;

	if (h->leaving ||
	    !((refused && last > 0) || (h->far && !nghttp2_session_check_request_allowed(h->far))))
		return;
	nghttp2_submit_goaway(h->near, 0, last, NGHTTP2_NO_ERROR, NULL, 0);
	h->leaving = true;
}

static struct http2 *http2_new(struct connection *c)
{
	struct http2 *h = xcalloc(1, sizeof *h);

	h->connection = c;
	TAILQ_INIT(&h->streams);
	h->near = new_session(h, true);
	if (c->upstream.state == UPSTREAM_READY)
		h->far = new_session(h, false);
	return h;
}

void http2_step(struct connection *c)
{
	struct http2 *h = c->http2 ? c->http2 : (c->http2 = http2_new(c));

	if (!receive(h->near, c->client) || c->client->deaf) {
		c->state = CONNECTION_GONE;
		return;
	}
	if (h->far && !receive(h->far, c->upstream.socket))
		lose_server(h);
	for (struct stream *s = TAILQ_FIRST(&h->streams), *next; s; s = next) {
		next = TAILQ_NEXT(s, all);
		if (s->near.open)
			step_stream(h, s);
		else
			free_stream(h, s);
	}
	consider_leaving(h);
	if (h->far && !transmit(h->far, c->upstream.socket))
		lose_server(h);
	if (!transmit(h->near, c->client))
		connection_enter(c, CONNECTION_CLOSING);
}

void http2_free(struct http2 *h)
{
	if (!h)
		return;
	for (struct stream *s = TAILQ_FIRST(&h->streams), *next; s; s = next) {
		next = TAILQ_NEXT(s, all);
		free_stream(h, s);
	}
	nghttp2_session_del(h->near);
	nghttp2_session_del(h->far);
	free(h);
}
