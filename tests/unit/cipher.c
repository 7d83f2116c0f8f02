/* Both ends of a pod's stream in one process, with the test on the wire between them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>

#include "backends/tunnel/cipher.h"
#include "base/fd.h"
#include "base/mem.h"

struct end {
	struct cipher *cipher;
	int plain, wire;
	struct buf said; /* All that it has put on the wire. */
	bool open;
};

static void open_end(struct end *end, enum cipher_side side, struct cipher_key *key)
{
	int theirs;

	*end = (struct end){ .open = true };
	assert_int_equal(fd_pair(&end->wire, &theirs), 0);
	end->cipher = cipher_new(side, key, theirs, dup(theirs), NULL, &(struct err){ 0 });
	end->plain = cipher_take_plain(end->cipher);
	fd_nonblock(end->wire);
	fd_nonblock(end->plain);
}

static void close_end(struct end *end)
{
	cipher_free(end->cipher);
	close(end->plain);
	close(end->wire);
	buf_free(&end->said);
}

static void pass(struct end *from, const struct end *to)
{
	char bytes[4096];

	from->open = from->open && cipher_work(from->cipher);
	for (ssize_t n; (n = read(from->wire, bytes, sizeof bytes)) > 0;) {
		buf_add(&from->said, bytes, (size_t)n);
		fd_write_all(to->wire, bytes, (size_t)n);
	}
}

static void expect(const struct end *end, const char *text)
{
	char heard[64] = "";

	assert_int_equal(read(end->plain, heard, sizeof heard - 1),
			 *text ? (ssize_t)strlen(text) : -1);
	assert_string_equal(heard, text);
}

static void converse(struct end *host, struct end *pod, struct cipher_key keys[2])
{
	open_end(host, CIPHER_HOST, &keys[CIPHER_HOST]);
	open_end(pod, CIPHER_POD, &keys[CIPHER_POD]);
	fd_write_all(host->plain, "from the host", 13);
	fd_write_all(pod->plain, "from the pod", 12);
	for (int i = 0; i < 4; i++) {
		pass(pod, host);
		pass(host, pod);
	}
	expect(pod, "from the host");
	expect(host, "from the pod");
	assert_true(cipher_is_proven(host->cipher) && cipher_is_proven(pod->cipher));
}

static bool has_said(const struct end *end, const void *bytes, size_t size)
{
	return memmem(end->said.data, end->said.len, bytes, size);
}

static void only_the_first_carrier_has_the_key_and_none_has_the_text(UNUSED void **state)
{
	struct cipher_key keys[2] = { 0 };
	struct end host, pod;

	randombytes_buf(keys[CIPHER_HOST].bytes, CIPHER_KEY_SIZE);
	for (int carrier = 0; carrier < 2; carrier++) {
		converse(&host, &pod, keys);
		assert_int_equal(has_said(&host, keys->bytes, CIPHER_KEY_SIZE), carrier == 0);
		assert_false(has_said(&host, "from the", 8) || has_said(&pod, "from the", 8));
		close_end(&host);
		close_end(&pod);
	}
}

static void refuses(struct end *end, const char *bytes, size_t size)
{
	fd_write_all(end->wire, bytes, size);
	assert_false(cipher_work(end->cipher));
	expect(end, "");
	close_end(end);
}

static void a_frame_counts_once_in_one_direction_on_one_carrier(UNUSED void **state)
{
	enum { FRAME = 2 + 13 + 16 };
	struct cipher_key keys[2] = { 0 };
	struct end host, pod, later;

	randombytes_buf(keys[CIPHER_HOST].bytes, CIPHER_KEY_SIZE);
	converse(&host, &pod, keys);
	open_end(&later, CIPHER_POD, &keys[CIPHER_POD]);
	refuses(&later, host.said.data, host.said.len);
	refuses(&pod, host.said.data + host.said.len - FRAME, FRAME);
	refuses(&host, host.said.data + host.said.len - FRAME, FRAME);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_first_carrier_has_the_key_and_none_has_the_text),
		cmocka_unit_test(a_frame_counts_once_in_one_direction_on_one_carrier),
	};

	signal(SIGPIPE, SIG_IGN);
	return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
