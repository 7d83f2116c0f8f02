/* What the gate reads from a stream: first bytes, HTTP/1 messages, placeholders and echoes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>
#include <openssl/ssl.h>
#include <sodium.h>
#include <zlib.h>

#include "base/mem.h"
#include "session/gate/body_filter.h"
#include "session/gate/parser.h"
#include "session/gate/sniff.h"
#include "session/gate/swap.h"
#include "session/sockets/bufsock.h"

#define REAL "sk-real/0123456789abcdef"
#define FAKE "sk-fake/zyxwvutsrqponmlk"
#define BYTES(text) (text), sizeof(text) - 1

static void client_hello(struct buf *out, const char *name)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL *ssl = SSL_new(context);
	char *bytes;

	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	SSL_set_tlsext_host_name(ssl, name);
	SSL_set_alpn_protos(ssl, (const unsigned char *)"\2h2\x08http/1.1", 12);
	SSL_connect(ssl);
	long size = BIO_get_mem_data(SSL_get_wbio(ssl), &bytes);
	buf_add(out, bytes, (size_t)size);
	SSL_free(ssl);
	SSL_CTX_free(context);
}

static struct sniff sniffed(const char *bytes, size_t size)
{
	struct sniff s;

	sniff_bytes((const uint8_t *)bytes, size, &s);
	return s;
}

static void the_name_is_read_from_a_hello_in_tiny_records(UNUSED void **state)
{
	AUTO_BUF struct buf hello = { 0 }, cut = { 0 };

	client_hello(&hello, "API.Example.test");
	for (size_t i = 5; i < hello.len; i++) {
		struct sniff early = sniffed(buf_text(&cut), cut.len);

		assert_true(early.protocol == PROTOCOL_UNKNOWN && !early.textual);
		buf_add(&cut, (char[]){ 22, 3, 1, 0, 1, hello.data[i] }, 6);
	}
	struct sniff s = sniffed(cut.data, cut.len);
	assert_true(s.protocol == PROTOCOL_TLS && !s.malformed);
	assert_string_equal(s.sni, "api.example.test");
	assert_int_equal(s.alpn, ALPN_HTTP1 | ALPN_HTTP2);
}

static void a_hello_with_an_odd_name_or_behind_an_alert_is_malformed(UNUSED void **state)
{
	AUTO_BUF struct buf odd = { 0 }, hidden = { 0 };

	client_hello(&odd, "good.test/evil");
	assert_true(sniffed(odd.data, odd.len).malformed);
	buf_add(&hidden, (char[]){ 21, 3, 3, 0, 2, 1, 90 }, 7);
	client_hello(&hidden, "good.test");
	assert_true(sniffed(hidden.data, hidden.len).malformed);
}

static void lax_http_is_still_http(UNUSED void **state)
{
	assert_int_equal(sniffed(BYTES("\r\n get  /\thttp/1.1\n")).protocol, PROTOCOL_HTTP1);
	assert_int_equal(sniffed(BYTES("GET / HTTP/1.1")).protocol, PROTOCOL_UNKNOWN);
	assert_int_equal(sniffed(BYTES("PRI * HTTP/2.0\r\n")).protocol, PROTOCOL_HTTP2);
	assert_int_equal(sniffed(BYTES("GET key\r\n")).protocol, PROTOCOL_OTHER);
	assert_int_equal(sniffed(BYTES("GET http://other/\r\n")).protocol, PROTOCOL_HTTP1);
	assert_int_equal(sniffed(BYTES("*1")).protocol, PROTOCOL_OTHER);
	assert_int_equal(sniffed(BYTES("SSH-2.0-x\r\n")).protocol, PROTOCOL_SSH);
	assert_int_equal(sniffed(BYTES("\0\0\0\x08\x04\xd2\x16\x2f")).protocol, PROTOCOL_POSTGRES);
}

static const char *text_of(struct evbuffer *b)
{
	evbuffer_add(b, "", 1);
	return (const char *)evbuffer_pullup(b, -1);
}

static void a_request_reads_the_same_byte_by_byte(UNUSED void **state)
{
	const char *text =
		"POST /p?q HTTP/1.1\r\nEmpty:\r\nhOsT:  a \r\nTransfer-Encoding: chunked\r\n\r\n"
		"2;x=y\r\nab\r\n1\r\nc\r\n0\r\nSum: 1\r\n\r\nNEXT";
	struct evbuffer *in = bufsock_buffer();
	struct parser p;

	parser_init(&p, false);
	for (; *text; text++) {
		evbuffer_add(in, text, 1);
		parser_feed(&p, in, false);
	}
	assert_true(p.ended && !p.error && p.chunked && p.keep_alive);
	assert_string_equal(p.head.target, "/p?q");
	assert_string_equal(head_get(&p.head, "Empty"), "");
	assert_string_equal(head_get(&p.head, "host"), "a");
	assert_string_equal(head_get(&p.trailers, "sum"), "1");
	assert_string_equal(text_of(p.body), "abc");
	assert_string_equal(text_of(in), "NEXT");
	parser_free(&p);
	evbuffer_free(in);
}

static void a_request_with_two_readings_is_refused(UNUSED void **state)
{
	static const char *const fields[] = {
		"Content-Length: 1\r\nContent-Length: 2",
		"Content-Length: 1\r\nContent-Length: 1",
		"Content-Length: 1\r\nTransfer-Encoding: chunked",
		"Transfer-Encoding: gzip, chunked",
		"Transfer-Encoding: chunked\r\nTransfer-Encoding: identity",
		"Transfer-Encoding : chunked",
		"Content-Length: +1",
		"Content-Length: 1 1",
		"A B: c",
	};

	for (size_t i = 0; i < COUNT(fields); i++) {
		struct evbuffer *in = bufsock_buffer();
		struct parser p;

		parser_init(&p, false);
		evbuffer_add_printf(in, "POST / HTTP/1.1\r\nHost: a\r\n%s\r\n\r\n", fields[i]);
		parser_feed(&p, in, false);
		if (!p.error)
			fail_msg("%s was accepted", fields[i]);
		parser_free(&p);
		evbuffer_free(in);
	}
}

/* The header's value as the server gets it. */
static void assert_swapped(const char *name, const char *value, const char *expected)
{
	struct credential c = { "key", FAKE, "Authorization", .value = REAL, .size = strlen(REAL) };
	struct head h = { .target = xstrdup("/?key=" FAKE) };
	struct echoes echoes = { 0 };
	struct swap s = { &h, NULL, &echoes };
	AUTO_STRV struct strv names = { 0 };
	struct err e;

	strv_add(&names, "key");
	head_set(&h, name, value);
	assert_int_equal(swap_finds(&s, &c), expected != NULL);
	assert_int_equal(swap_apply(&s, &(struct keyring){ &c, 1, 1 }, &names, &e), 0);
	assert_string_equal(head_get(&h, name), expected ? expected : value);
	assert_string_equal(h.target, "/?key=" FAKE);
	head_free(&h);
	echoes_free(&echoes);
}

static void only_the_whole_credential_in_its_own_header_is_swapped(UNUSED void **state)
{
	assert_swapped("authorization", FAKE, REAL);
	assert_swapped("Authorization", "Bearer " FAKE, "Bearer " REAL);
	assert_swapped("Authorization", "token  " FAKE, "token  " REAL);
	assert_swapped("Authorization", "Basic eDpzay1mYWtlL3p5eHd2dXRzcnFwb25tbGs=",
		       "Basic eDpzay1yZWFsLzAxMjM0NTY3ODlhYmNkZWY=");
	assert_swapped("Authorization", "Bearer " FAKE "x", NULL);
	assert_swapped("Authorization", "Bearer x" FAKE, NULL);
	assert_swapped("Authorization", "Bearer a " FAKE, NULL);
	assert_swapped("User-Agent", FAKE, NULL);
}

/* Runs bytes through a filter in pieces of that size, with no end unless `last`. */
static void filtered(enum body_filter_kind kind, const char *shown, const void *bytes, size_t size,
		     size_t piece, bool last, struct buf *result)
{
	struct evbuffer *in = bufsock_buffer(), *out = bufsock_buffer();
	struct body_filter *f = body_filter_new(kind);
	struct echoes echoes = { 0 };
	struct echo_set set = { 0 };

	echoes_learn(&echoes, REAL, strlen(REAL), shown);
	echo_set_add(&set, &echoes);
	for (size_t at = 0; at < size; at += piece) {
		bool end = last && at + piece >= size;

		evbuffer_add(in, (const char *)bytes + at, size - at < piece ? size - at : piece);
		assert_int_equal(body_filter_run(f, &set, in, end, out, SIZE_MAX),
				 end ? BODY_FILTER_DONE : BODY_FILTER_MORE);
	}
	if (evbuffer_get_length(out) > 0)
		buf_add(result, evbuffer_pullup(out, -1), evbuffer_get_length(out));
	body_filter_free(f);
	echo_set_free(&set);
	echoes_free(&echoes);
	evbuffer_free(in);
	evbuffer_free(out);
}

static void echoes_are_swapped_back_however_they_are_cut(UNUSED void **state)
{
	static const char text[] =
		"sk-" REAL REAL " sk-real%2F0123456789abcdef sk-real\\/0123456789abcdef sk-re";

	for (size_t piece = 1; piece < sizeof text; piece++) {
		AUTO_BUF struct buf got = { 0 };

		filtered(BODY_FILTER_PLAIN, "fake", BYTES(text), piece, true, &got);
		assert_string_equal(got.data, "sk-fakefake fake fake sk-re");
	}
}

static void an_echo_is_found_at_every_place_in_a_long_text(UNUSED void **state)
{
	for (int place = 0; place < 64; place++) {
		AUTO_FREE char *text = xasprintf("%*s" REAL "%200s", place, "", "");
		AUTO_FREE char *wanted = xasprintf("%*s" FAKE "%200s", place, "", "");
		AUTO_BUF struct buf got = { 0 };

		filtered(BODY_FILTER_PLAIN, FAKE, text, strlen(text), 999, true, &got);
		assert_string_equal(got.data, wanted);
	}
}

static void what_is_kept_back_says_nothing_of_a_guess(UNUSED void **state)
{
	AUTO_BUF struct buf right = { 0 }, wrong = { 0 }, event = { 0 };

	filtered(BODY_FILTER_PLAIN, FAKE, BYTES("a sk-real/01"), 99, false, &right);
	filtered(BODY_FILTER_PLAIN, FAKE, BYTES("a sk-real/99"), 99, false, &wrong);
	assert_string_equal(right.data, wrong.data);
	filtered(BODY_FILTER_PLAIN, FAKE, BYTES("data: sk-real\n\n"), 99, false, &event);
	assert_string_equal(event.data, "data: sk-real\n\n");
}

static void a_compressed_echo_is_swapped_back(UNUSED void **state)
{
	unsigned char packed[128], plain[128] = { 0 };
	uLongf size = sizeof packed, room = sizeof plain;
	AUTO_BUF struct buf got = { 0 };

	assert_int_equal(compress(packed, &size, (const Bytef *)"key " REAL, 4 + strlen(REAL)),
			 Z_OK);
	filtered(BODY_FILTER_DEFLATE, FAKE, packed, size, 3, true, &got);
	assert_int_equal(uncompress(plain, &room, (Bytef *)got.data, got.len), Z_OK);
	assert_string_equal((char *)plain, "key " FAKE);
}

static void frames_keep_their_length_and_are_never_kept_waiting(UNUSED void **state)
{
	AUTO_BUF struct buf ws = { 0 }, grpc = { 0 };

	filtered(BODY_FILTER_WEBSOCKET, "fake", BYTES("\x81\x1a" REAL "sk"), 1, false, &ws);
	assert_string_equal(ws.data, "\x81\x1a"
				     "fakexxxxxxxxxxxxxxxxxxxxsk");
	filtered(BODY_FILTER_GRPC, FAKE, BYTES("\0\0\0\0\x1a" REAL "sk"), 1, false, &grpc);
	assert_int_equal(grpc.len, 31);
	assert_memory_equal(grpc.data, "\0\0\0\0\x1a" FAKE "sk", 31);
}

static void an_echo_across_fragments_and_a_ping_is_swapped_back(UNUSED void **state)
{
	AUTO_BUF struct buf got = { 0 };

	filtered(BODY_FILTER_WEBSOCKET, FAKE,
		 BYTES("\x01\x0a> sk-real/"
		       "\x89\x01p"
		       "\x80\x10"
		       "0123456789abcdef"),
		 99, false, &got);
	assert_string_equal(got.data, "\x01\x02> "
				      "\x89\x01p"
				      "\x80\x18" FAKE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_name_is_read_from_a_hello_in_tiny_records),
		cmocka_unit_test(a_hello_with_an_odd_name_or_behind_an_alert_is_malformed),
		cmocka_unit_test(lax_http_is_still_http),
		cmocka_unit_test(a_request_reads_the_same_byte_by_byte),
		cmocka_unit_test(a_request_with_two_readings_is_refused),
		cmocka_unit_test(only_the_whole_credential_in_its_own_header_is_swapped),
		cmocka_unit_test(echoes_are_swapped_back_however_they_are_cut),
		cmocka_unit_test(an_echo_is_found_at_every_place_in_a_long_text),
		cmocka_unit_test(what_is_kept_back_says_nothing_of_a_guess),
		cmocka_unit_test(a_compressed_echo_is_swapped_back),
		cmocka_unit_test(frames_keep_their_length_and_are_never_kept_waiting),
		cmocka_unit_test(an_echo_across_fragments_and_a_ping_is_swapped_back),
	};

	return sodium_init() < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
