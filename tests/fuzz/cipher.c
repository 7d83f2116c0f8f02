/* What a task can send in place of either end of a pod's stream. None of it may be believed. */
#include <signal.h>
#include <sodium.h>

#include "backends/tunnel/cipher.h"
#include "base/fd.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void feed(enum cipher_side side, const uint8_t *data, size_t size)
{
	struct cipher_key key = { .bytes = { 1 }, .shared = true };
	AUTO_FD int from = -1, to = -1;
	int in, out;

	if (fd_pipe(&in, &to) < 0 || fd_pipe(&from, &out) < 0)
		abort();
	struct cipher *c = cipher_new(side, &key, in, out, NULL, &(struct err){ 0 });
	AUTO_FD int plain = cipher_take_plain(c);
	bool open = true;

	if (side == CIPHER_HOST)
		fd_write_all(to, CIPHER_MAGIC, sizeof CIPHER_MAGIC - 1);
	for (size_t at = 0, step = size / 3 + 1; open && at < size; at += step) {
		fd_write_all(to, data + at, step < size - at ? step : size - at);
		open = cipher_work(c);
	}
	if (cipher_is_proven(c) || fd_wait(plain, POLLIN, 0) > 0)
		abort();
	cipher_free(c);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	signal(SIGPIPE, SIG_IGN);
	if (size <= 32768 && sodium_init() >= 0) {
		feed(CIPHER_HOST, data, size);
		feed(CIPHER_POD, data, size);
	}
	return 0;
}
