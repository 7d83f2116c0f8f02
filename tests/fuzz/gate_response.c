/* A response's body, through each filter in pieces. The first two bytes choose filter and piece. */
#include <sodium.h>
#include <string.h>

#include "session/gate/body_filter.h"
#include "session/sockets/bufsock.h"

enum { ROOM = 1 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2 || sodium_init() < 0)
		return 0;
	enum body_filter_kind kind = data[0] % (BODY_FILTER_TUNNEL + 1);
	struct evbuffer *in = bufsock_buffer(), *out = bufsock_buffer();
	struct body_filter *f = body_filter_new(kind);
	struct echoes echoes = { 0 };
	struct echo_set set = { 0 };

	echoes_add(&echoes, "real-key", 8, "FAKE", 4);
	echo_set_add(&set, &echoes);
	for (size_t at = 2, piece = data[1] + 1U; at < size; at += piece) {
		evbuffer_add(in, data + at, size - at < piece ? size - at : piece);
		if (body_filter_run(f, &set, in, at + piece >= size, out, ROOM) ==
		    BODY_FILTER_CORRUPT)
			break;
	}
	if ((kind == BODY_FILTER_PLAIN || kind == BODY_FILTER_UNPACK) &&
	    evbuffer_search(out, "real-key", 8, NULL).pos >= 0)
		abort();
	body_filter_free(f);
	echo_set_free(&set);
	echoes_free(&echoes);
	evbuffer_free(in);
	evbuffer_free(out);
	return 0;
}
