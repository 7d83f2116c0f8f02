/* Both ends of a pod's stream in one process, with the test on the wire between them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <zlib.h>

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
	enum { FRAME = 2 + 1 + 13 + 16 };
	struct cipher_key keys[2] = { 0 };
	struct end host, pod, later;

	randombytes_buf(keys[CIPHER_HOST].bytes, CIPHER_KEY_SIZE);
	converse(&host, &pod, keys);
	open_end(&later, CIPHER_POD, &keys[CIPHER_POD]);
	refuses(&later, host.said.data, host.said.len);
	refuses(&pod, host.said.data + host.said.len - FRAME, FRAME);
	refuses(&host, host.said.data + host.said.len - FRAME, FRAME);
}

/* Returns how many bytes that took on the wire. */
static size_t carry(struct end *from, struct end *to, const char *bytes, size_t size)
{
	AUTO_FREE char *heard = xcalloc(size + 1, 1);
	size_t before = from->said.len;

	fd_write_all(from->plain, bytes, size);
	pass(from, to);
	assert_true(cipher_work(to->cipher));
	assert_int_equal(read(to->plain, heard, size + 1), size);
	assert_memory_equal(heard, bytes, size);
	return from->said.len - before;
}

static void only_the_host_deflates_and_only_what_shrinks(UNUSED void **state)
{
	enum { SIZE = 20000, AROUND = 2 + 1 + 16 };
	static char same[SIZE], noise[SIZE];
	struct cipher_key keys[2] = { 0 };
	struct end host, pod;
	int whole = 0;

	randombytes_buf(keys[CIPHER_HOST].bytes, CIPHER_KEY_SIZE);
	randombytes_buf(noise, SIZE);
	converse(&host, &pod, keys);
	assert_in_range(carry(&host, &pod, same, SIZE), AROUND, SIZE / 10);
	assert_int_equal(carry(&pod, &host, same, SIZE), SIZE + AROUND);
	assert_int_equal(carry(&host, &pod, noise, SIZE), SIZE + AROUND);
	while (whole < 100 && carry(&host, &pod, same, SIZE) > SIZE)
		whole++;
	assert_in_range(whole, 1, 99);
	close_end(&host);
	close_end(&pod);
}

/* A pod that has been taken over has the key, and can seal what it likes. */
static void the_host_inflates_nothing(UNUSED void **state)
{
	enum { GREETING = 8 + 32, NONCE = 32 };
	static const uint8_t text[2000];
	struct cipher_key keys[2] = { 0 };
	uint8_t nonces[2 * NONCE], both[2][CIPHER_KEY_SIZE], frame[256] = { 0, 0, 1 };
	struct end host, pod;
	uLongf size = sizeof frame - 32;
	uint8_t second[crypto_aead_chacha20poly1305_IETF_NPUBBYTES] = { 1 };

	randombytes_buf(keys[CIPHER_HOST].bytes, CIPHER_KEY_SIZE);
	converse(&host, &pod, keys);
	memcpy(nonces, host.said.data, NONCE);
	memcpy(nonces + NONCE, pod.said.data + GREETING - NONCE, NONCE);
	crypto_generichash(both[0], sizeof both, nonces, sizeof nonces, keys->bytes,
			   CIPHER_KEY_SIZE);
	assert_int_equal(compress(frame + 3, &size, text, sizeof text), Z_OK);
	for (uint8_t kind = 0; kind < 2; kind++, second[0]++) {
		uint8_t sealed[sizeof frame] = { 0, (uint8_t)(1 + size + 16) };

		frame[2] = kind;
		crypto_aead_chacha20poly1305_ietf_encrypt(sealed + 2, NULL, frame + 2, 1 + size,
							  NULL, 0, NULL, second, both[CIPHER_POD]);
		fd_write_all(host.wire, sealed, 2U + sealed[1]);
		assert_int_equal(cipher_work(host.cipher), kind == 0);
	}
	close_end(&host);
	close_end(&pod);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_first_carrier_has_the_key_and_none_has_the_text),
		cmocka_unit_test(a_frame_counts_once_in_one_direction_on_one_carrier),
		cmocka_unit_test(only_the_host_deflates_and_only_what_shrinks),
		cmocka_unit_test(the_host_inflates_nothing),
	};

	signal(SIGPIPE, SIG_IGN);
	return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
