/*
 * What a task can send in place of either end of a pod's stream. None of it may be believed. It is
 * also the label of a connection that the pod opens.
 */
#include <signal.h>
#include <sodium.h>

int tunnel_main(int argc, char *argv[]);
#define main tunnel_main
#include "backends/tunnel/host/main.c" /* NOLINT: what reads the label is static. */
#undef main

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

/* The gate is told of no address but one that it could have made up. */
static void as_label(const uint8_t *data, size_t size)
{
	static struct tunnel t;
	static int gate = -1;
	AUTO_FREE char *label = xstrndup(size ? (const char *)data : "", size);
	struct listener_handed handed;

	if (gate < 0 && fd_pair(&gate, &t.gate) < 0)
		abort();
	AUTO_FD int stream = on_stream(&t, label);

	if (stream >= 0 && (read(gate, &handed, sizeof handed) != sizeof handed ||
			    ntohl(handed.from.sin_addr.s_addr) != INADDR_LOOPBACK ||
			    ntohl(handed.to.sin_addr.s_addr) >> 16 != SANDBOX_NAMED4 >> 16))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	signal(SIGPIPE, SIG_IGN);
	if (size <= 32768 && sodium_init() >= 0) {
		feed(CIPHER_HOST, data, size);
		feed(CIPHER_POD, data, size);
	}
	as_label(data, size);
	return 0;
}
