#include "session/gate/parser.h"

#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/sockets/bufsock.h"

enum { SKIP_BODY = 1 };

_Static_assert((int)HEAD_MAX <= (int)BUFSOCK_FULL, "a whole head can wait in a socket's buffer");

static int reject(struct parser *p, const char *error)
{
	p->error = error;
	return -1;
}

static int overflow(struct parser *p)
{
	p->too_large = true;
	return reject(p, "its headers pass the limit of 64 KB or 256 fields");
}

static int gather(struct parser *p, struct buf *to, const char *at, size_t size)
{
	if (to->len + size > HEAD_MAX)
		return overflow(p);
	for (size_t i = 0; i < size; i++)
		if (at[i] == '\0' || at[i] == '\r' || at[i] == '\n')
			return reject(p, "a header holds a control character");
	buf_add(to, at, size);
	return 0;
}

static bool is_token(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
			return false;
	return *text;
}

static int end_field(struct parser *p)
{
	if (p->name.len == 0)
		return 0;
	if (!is_token(p->name.data))
		return reject(p, "a header's name is malformed");
	const char *value = p->value.len ? text_trim(p->value.data) : "";
	if (!head_add(p->has_head ? &p->trailers : &p->head, p->name.data, p->name.len, value,
		      strlen(value)))
		return overflow(p);
	buf_resize(&p->name, 0);
	if (p->value.len)
		buf_resize(&p->value, 0);
	p->in_value = false;
	return 0;
}

static int on_line(http_parser *state, const char *at, size_t size)
{
	struct parser *p = state->data;

	return gather(p, &p->line, at, size);
}

static int on_name(http_parser *state, const char *at, size_t size)
{
	struct parser *p = state->data;

	return p->in_value && end_field(p) < 0 ? -1 : gather(p, &p->name, at, size);
}

static int on_value(http_parser *state, const char *at, size_t size)
{
	struct parser *p = state->data;

	p->in_value = true;
	return gather(p, &p->value, at, size);
}

/* Whatever a server could frame otherwise than the gate does would carry an unchecked request. */
static int check_framing(struct parser *p)
{
	const struct head *h = &p->head;
	const char *coding = head_get(h, "Transfer-Encoding"),
		   *length = head_get(h, "Content-Length");

	if (head_count(h, "Transfer-Encoding") + head_count(h, "Content-Length") > 1)
		return reject(p, "its length headers conflict");
	if (coding && (strcasecmp(coding, "chunked") != 0 || h->old))
		return reject(p, "its Transfer-Encoding is not plain HTTP/1.1 chunking");
	if (length && (!*length || length[strspn(length, "0123456789")]))
		return reject(p, "its Content-Length is not a number");
	p->chunked = coding;
	p->sized = length;
	if (p->chunked != ((p->state.flags & F_CHUNKED) != 0))
		return reject(p, "its length headers conflict");
	return 0;
}

static int on_head(http_parser *state)
{
	struct parser *p = state->data;
	struct head *h = &p->head;

	if (state->http_major != 1)
		return reject(p, "it is not HTTP/1");
	h->old = state->http_minor == 0;
	if (end_field(p) < 0 || check_framing(p) < 0)
		return -1;
	p->has_head = true;
	if (!p->response) {
		h->method = xstrdup(*p->method ? p->method
					       : http_method_str((enum http_method)state->method));
		h->target = buf_take(&p->line);
		return 0;
	}
	h->status = (int)state->status_code;
	h->reason = buf_take(&p->line);
	p->bodiless |= h->status < 200 || h->status == 204 || h->status == 304;
	return p->bodiless ? SKIP_BODY : 0;
}

static int on_body(http_parser *state, const char *at, size_t size)
{
	struct parser *p = state->data;

	return evbuffer_add(p->body, at, size);
}

static int on_end(http_parser *state)
{
	struct parser *p = state->data;

	if (end_field(p) < 0)
		return -1;
	p->ended = true;
	p->keep_alive = http_should_keep_alive(state);
	http_parser_pause(state, 1);
	return 0;
}

static const http_parser_settings settings = {
	.on_url = on_line,
	.on_status = on_line,
	.on_header_field = on_name,
	.on_header_value = on_value,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_message_complete = on_end,
};

/* No bytes mean the end of the stream. Returns how many were used. */
static size_t execute(struct parser *p, const char *bytes, size_t size)
{
	size_t used = http_parser_execute(&p->state, &settings, bytes, size);
	enum http_errno result = HTTP_PARSER_ERRNO(&p->state);

	if (result == HPE_HEADER_OVERFLOW)
		overflow(p);
	else if (result != HPE_OK && !p->ended && !p->error)
		p->error = http_errno_description(result);
	return used;
}

void parser_init(struct parser *p, bool response)
{
	*p = (struct parser){ .response = response, .body = bufsock_buffer() };
	parser_reset(p);
}

static void clear(struct parser *p)
{
	head_free(&p->head);
	head_free(&p->trailers);
	buf_free(&p->line);
	buf_free(&p->name);
	buf_free(&p->value);
}

void parser_reset(struct parser *p)
{
	clear(p);
	bufsock_discard(p->body);
	*p = (struct parser){ .response = p->response, .body = p->body };
	http_parser_init(&p->state, p->response ? HTTP_RESPONSE : HTTP_REQUEST);
	p->state.data = p;
}

void parser_free(struct parser *p)
{
	clear(p);
	evbuffer_free(p->body);
}

static bool is_known_method(const char *name)
{
#define NAME_OF(number, symbol, text) #text,
	static const char *const known[] = { HTTP_METHOD_MAP(NAME_OF) };

	for (size_t i = 0; i < COUNT(known); i++)
		if (strcmp(known[i], name) == 0)
			return true;
	return false;
}

/* Another method, such as QUERY, is framed as POST is. False while more bytes are needed. */
static bool prepare_request(struct parser *p, struct evbuffer *in)
{
	char start[sizeof p->method] = "";
	size_t got = (size_t)evbuffer_copyout(in, start, sizeof start - 1);
	size_t size = strspn(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_");

	if (size == got && got < sizeof start - 1)
		return false;
	if (size == 0 || start[size] != ' ')
		return true;
	start[size] = '\0';
	if (!is_known_method(start)) {
		text_copy(p->method, sizeof p->method, start);
		evbuffer_drain(in, size);
		evbuffer_prepend(in, "POST", strlen("POST"));
	}
	return true;
}

/* Leaves out each Content-Length that repeats the first, or that chunking overrides (RFC
 * 9112, 6.3). */
static void drop_spare_lengths(struct evbuffer *in, const char *head, size_t size)
{
	static const char field[] = "Content-Length:";
	AUTO_FREE char *text = xstrndup(head, size), *first = NULL;
	bool chunked = strcasestr(text, "\nTransfer-Encoding:");
	AUTO_BUF struct buf kept = { 0 };

	if (strlen(text) != size)
		return;
	for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
		bool is_length = strncasecmp(line, field, strlen(field)) == 0;
		AUTO_FREE char *value = is_length ? xstrndup(line + strlen(field),
							     (size_t)(end - line) - strlen(field))
						  : NULL;
		const char *length = value ? text_trim(value) : NULL;

		if (length && (chunked || (first && strcmp(first, length) == 0)))
			continue;
		if (length && !first)
			first = xstrdup(length);
		buf_add(&kept, line, (size_t)(end + 1 - line));
	}
	if (kept.len < size) {
		evbuffer_drain(in, size);
		evbuffer_prepend(in, kept.data, kept.len);
	}
}

/* The gate frames what it sends on by itself, so a client cannot read it another way. */
static bool prepare_response(struct parser *p, struct evbuffer *in)
{
	size_t size = evbuffer_get_length(in) < HEAD_MAX ? evbuffer_get_length(in) : HEAD_MAX;
	const char *bytes = (const char *)evbuffer_pullup(in, (ssize_t)size);

	if (bytes[0] != 'H')
		return true;
	for (size_t at = p->searched; at < size; at++) {
		if (at < 2 || bytes[at] != '\n' ||
		    bytes[at - (bytes[at - 1] == '\r' ? 2 : 1)] != '\n')
			continue;
		drop_spare_lengths(in, bytes, at + 1);
		return true;
	}
	p->searched = size;
	return size == HEAD_MAX;
}

void parser_feed(struct parser *p, struct evbuffer *in, bool eof)
{
	struct evbuffer_iovec piece;

	if (!p->prepared && evbuffer_get_length(in) > 0) {
		p->begun = true;
		p->prepared = (p->response ? prepare_response : prepare_request)(p, in) || eof;
		if (!p->prepared)
			return;
	}
	while (!p->ended && !p->error && evbuffer_get_length(in) > 0) {
		evbuffer_peek(in, -1, NULL, &piece, 1);
		p->begun = true;
		evbuffer_drain(in, execute(p, piece.iov_base, piece.iov_len));
	}
	if (!eof || p->ended || p->error)
		return;
	execute(p, NULL, 0);
	if (!p->ended)
		p->error = "the connection was closed before the message ended";
}
