#include "session/gate/sniff.h"

#include <ctype.h>
#include <string.h>

#include "base/buf.h"
#include "base/reader.h"

enum {
	RECORD_FIRST = 20,
	RECORD_HANDSHAKE = 22,
	RECORD_LAST = 23,
	RECORD_MAX = 1 << 14,
	CLIENT_HELLO = 1,
	EXTENSION_SNI = 0,
	EXTENSION_ALPN = 16,
	POSTGRES_STARTUP = 3, /* The high half of a first message's code. */
	POSTGRES_SPECIAL = 1234,
	METHOD_MAX = 32,
};

static bool is(struct reader r, const char *text)
{
	return r.left == strlen(text) && memcmp(r.at, text, r.left) == 0;
}

/* With two names, the gate and the server might each read another. */
static bool read_sni(struct reader body, struct sniff *out)
{
	struct reader list = reader_field(&body, 2, UINT16_MAX);
	uint8_t kind = reader_u8(&list);
	struct reader name = reader_field(&list, 2, HOST_SIZE);

	return !name.bad && kind == 0 && list.left == 0 && body.left == 0 && !out->sni[0] &&
	       address_host((const char *)name.at, name.left, out->sni);
}

static bool read_alpn(struct reader body, struct sniff *out)
{
	struct reader list = reader_field(&body, 2, UINT16_MAX);

	while (list.left > 0 && !list.bad) {
		struct reader name = reader_field(&list, 1, UINT8_MAX);

		if (is(name, "h2"))
			out->alpn |= ALPN_HTTP2;
		else
			out->alpn |= is(name, "http/1.1") || is(name, "http/1.0") ? ALPN_HTTP1
										  : ALPN_OTHER;
	}
	return !list.bad;
}

static bool read_hello(struct reader hello, struct sniff *out)
{
	reader_take(&hello, 2 + 32);         /* Version and random. */
	reader_field(&hello, 1, 32);         /* Session. */
	reader_field(&hello, 2, UINT16_MAX); /* Ciphers. */
	reader_field(&hello, 1, UINT8_MAX);  /* Compression. */
	if (hello.bad || hello.left == 0)
		return !hello.bad;
	struct reader extensions = reader_field(&hello, 2, UINT16_MAX);
	while (extensions.left > 0 && !extensions.bad) {
		uint16_t type = reader_u16(&extensions);
		struct reader body = reader_field(&extensions, 2, UINT16_MAX);

		if (type == EXTENSION_SNI && !read_sni(body, out))
			return false;
		if (type == EXTENSION_ALPN && !read_alpn(body, out))
			return false;
	}
	return !extensions.bad && hello.left == 0;
}

/* A ClientHello may be cut into any number of records. */
static enum protocol sniff_tls(struct reader r, struct sniff *out)
{
	AUTO_BUF struct buf joined = { 0 };
	bool last_chance = r.left >= SNIFF_MAX;

	out->malformed = true;
	for (;;) {
		uint8_t type = reader_u8(&r);
		reader_take(&r, 2);
		size_t size = reader_u16(&r);

		if (!r.bad && (type != RECORD_HANDSHAKE || size == 0 || size > RECORD_MAX))
			return PROTOCOL_TLS;
		const uint8_t *body = reader_take(&r, size);
		if (!body)
			return last_chance ? PROTOCOL_TLS : PROTOCOL_UNKNOWN;
		buf_add(&joined, body, size);

		struct reader message = { .at = (uint8_t *)joined.data, .left = joined.len };
		if (reader_u8(&message) != CLIENT_HELLO)
			return PROTOCOL_TLS;
		struct reader hello = reader_field(&message, 3, SNIFF_MAX);
		if (!hello.bad) {
			out->malformed = !read_hello(hello, out);
			return PROTOCOL_TLS;
		}
	}
}

static bool is_blank(uint8_t c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static size_t skip(const uint8_t *bytes, size_t at, size_t end, bool blanks)
{
	while (at < end && is_blank(bytes[at]) == blanks)
		at++;
	return at;
}

/* As lax as the laxest server, so that nothing that one takes for HTTP escapes the Host check. */
static enum protocol sniff_text(const uint8_t *bytes, size_t size, struct sniff *out)
{
	size_t start = skip(bytes, 0, size, true);
	const uint8_t *newline = memchr(bytes + start, '\n', size - start);
	size_t end = newline ? (size_t)(newline - bytes) : size;
	size_t gap = skip(bytes, start, end, false);

	for (size_t i = start; i < gap; i++)
		if (i - start >= METHOD_MAX ||
		    !(isalpha(bytes[i]) || bytes[i] == '-' || bytes[i] == '_'))
			return PROTOCOL_OTHER;
	out->method_at = start;
	out->method_size = gap - start;
	out->target_at = skip(bytes, gap, end, true);
	out->target_size = skip(bytes, out->target_at, end, false) - out->target_at;
	if (!newline && size < SNIFF_MAX) {
		out->textual = true;
		return PROTOCOL_UNKNOWN;
	}
	if (!newline)
		return out->target_size == 0 ||
				       memchr(bytes + out->target_at, '/', out->target_size)
			       ? PROTOCOL_HTTP1
			       : PROTOCOL_OTHER;
	if (end >= 14 && memcmp(bytes, "PRI * HTTP/2.0", 14) == 0)
		return PROTOCOL_HTTP2;
	for (size_t i = out->target_at + out->target_size; i + 6 <= end; i++)
		if (is_blank(bytes[i]) && strncasecmp((const char *)bytes + i + 1, "HTTP/", 5) == 0)
			return PROTOCOL_HTTP1;
	/* HTTP/0.9 has no version, yet its URL can name a host. */
	bool url =
		out->target_size > 7 && memmem(bytes + out->target_at, out->target_size, "://", 3);
	return url && out->method_size == 3 && memcmp(bytes + start, "GET", 3) == 0
		       ? PROTOCOL_HTTP1
		       : PROTOCOL_OTHER;
}

static bool is_postgres(struct reader r)
{
	size_t size = r.left;
	uint32_t claimed = reader_u32(&r), code = reader_u32(&r) >> 16;

	return !r.bad && claimed == size && (code == POSTGRES_STARTUP || code == POSTGRES_SPECIAL);
}

void sniff_bytes(const uint8_t *bytes, size_t size, struct sniff *out)
{
	struct reader r = { .at = bytes, .left = size };

	*out = (struct sniff){ 0 };
	if (size == 0)
		return;
	if (bytes[0] >= RECORD_FIRST && bytes[0] <= RECORD_LAST && (size == 1 || bytes[1] == 3))
		out->protocol = sniff_tls(r, out);
	else if (size >= 8 && memcmp(bytes, "SSH-2.0-", 8) == 0)
		out->protocol = PROTOCOL_SSH;
	else if (is_postgres(r))
		out->protocol = PROTOCOL_POSTGRES;
	else
		out->protocol = sniff_text(bytes, size, out);
}
