/* An HTTP/1 request, through the parser, the path's normal form, the swap and SigV4. */
#include <string.h>

#include "base/mem.h"
#include "session/gate/parser.h"
#include "session/gate/sigv4.h"
#include "session/gate/swap.h"
#include "session/policy/url.h"
#include "session/sockets/bufsock.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_path(const char *target)
{
	AUTO_FREE char *once = url_path_normalise(target, NULL);
	AUTO_FREE char *twice = url_path_normalise(once, NULL);

	if (strcmp(once, twice) != 0 || strstr(once, "/../") || strstr(once, "//"))
		abort();
}

static void swap(struct head *h, struct evbuffer *body)
{
	struct credential c = { "key",           "fake",
				"Authorization", .in_query = true,
				.in_body = true, .value = "r/\"al",
				.size = 5 };
	struct echoes echoes = { 0 };
	struct swap s = { h, body, &echoes };
	AUTO_STRV struct strv names = { 0 };
	struct err e;

	strv_add(&names, "key");
	swap_glimpses(h, &c);
	if (swap_finds(&s, &c) && swap_apply(&s, &(struct keyring){ &c, 1, 1 }, &names, &e) < 0)
		abort();
	if (sigv4_sign(h, body, SIGV4_GENERAL, "key", &e) == 0)
		sigv4_signed_with(h, body, "key");
	echoes_free(&echoes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct evbuffer *in = bufsock_buffer();
	struct endpoint named;
	struct parser p;

	address_endpoint((const char *)data, size, &named);
	parser_init(&p, false);
	evbuffer_add(in, data, size);
	parser_feed(&p, in, true);
	if (p.has_head) {
		head_split_url(p.head.target, &named);
		check_path(p.head.target);
		swap(&p.head, p.body);
	}
	parser_free(&p);
	evbuffer_free(in);
	return 0;
}
