/* Both ends of a link in one process, over a byte stream that cannot pass descriptors. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "backends/link/link.h"
#include "base/fd.h"
#include "base/mem.h"

struct rig {
	struct link *guest, *host;
	int got[FRAME_FDS]; /* What came with the host's last frame. */
	int raw;            /* Writes to the host as the guest would. */
};

static void on_frame(void *arg, struct frame *frame)
{
	struct rig *r = arg;

	for (size_t i = 0; i < FRAME_FDS; i++)
		r->got[i] = fd_take(&frame->fds[i]);
}

static void settle(struct rig *r)
{
	while (fd_wait(link_fd(r->guest), POLLIN, 0) || fd_wait(link_fd(r->host), POLLIN, 0)) {
		assert_int_equal(link_work(r->guest), 0);
		assert_int_equal(link_work(r->host), 0);
	}
}

static int make_rig(void **state, bool passes)
{
	struct rig *r = *state = xcalloc(1, sizeof *r);
	int one, other;

	signal(SIGPIPE, SIG_IGN);
	assert_int_equal(fd_pair(&one, &other), 0);
	r->raw = dup(one);
	r->guest = link_new(one, dup(one), passes, on_frame, r);
	r->host = link_new(other, dup(other), passes, on_frame, r);
	return 0;
}

static int make_streaming(void **state)
{
	return make_rig(state, false);
}

static int make_passing(void **state)
{
	return make_rig(state, true);
}

static int free_rig(void **state)
{
	struct rig *r = *state;

	link_free(r->guest);
	link_free(r->host);
	close(r->raw);
	free(r);
	return 0;
}

/* A pipe that the guest writes at *inside. Returns the host's end. */
static int offer_output(struct rig *r, int *inside, uint32_t *id)
{
	int end;

	assert_int_equal(fd_pipe(&end, inside), 0);
	fd_nonblock(*inside);
	*id = link_send_fds(r->guest, FRAME_REPLY, 1, NULL, &end, 1);
	settle(r);
	fd_nonblock(r->got[0]);
	return r->got[0];
}

static size_t flood(struct rig *r, int fd)
{
	static const char chunk[4096];
	size_t total = 0;

	for (; total < 64 << 20 && write(fd, chunk, sizeof chunk) > 0; total += sizeof chunk)
		settle(r);
	return total;
}

static void expect(struct rig *r, int to, int from, const char *text)
{
	char seen[64] = "";

	assert_int_equal(write(to, text, strlen(text)), strlen(text));
	settle(r);
	assert_int_equal(read(from, seen, sizeof seen), strlen(text));
	assert_string_equal(seen, text);
}

static void a_socket_works_both_ways_and_half_closes(void **state)
{
	struct rig *r = *state;
	int inside, offered;
	char byte;

	assert_int_equal(fd_pair(&inside, &offered), 0);
	link_send_fds(r->guest, FRAME_ACCEPTED, 80, NULL, &offered, 1);
	settle(r);
	expect(r, r->got[0], inside, "request");
	shutdown(r->got[0], SHUT_WR);
	settle(r);
	assert_int_equal(read(inside, &byte, 1), 0);
	expect(r, inside, r->got[0], "response");
	close(inside);
	settle(r);
	assert_int_equal(read(r->got[0], &byte, 1), 0);
}

static void a_stalled_reader_stalls_its_own_stream_alone(void **state)
{
	struct rig *r = *state;
	int busy_inside, calm_inside;
	uint32_t busy_id, calm_id;
	int busy = offer_output(r, &busy_inside, &busy_id);
	int calm = offer_output(r, &calm_inside, &calm_id);
	size_t left = flood(r, busy_inside);
	char chunk[4096];

	assert_in_range(left, 1, 2 << 20);
	expect(r, calm_inside, calm, "still here");
	assert_true(link_drained(r->guest, calm_id));
	assert_false(link_drained(r->guest, busy_id));
	for (ssize_t n; (n = read(busy, chunk, sizeof chunk)) > 0; left -= (size_t)n)
		settle(r);
	assert_int_equal(left, 0);
	assert_true(link_drained(r->guest, busy_id));
}

static void a_closed_reader_breaks_the_writers_pipe(void **state)
{
	struct rig *r = *state;
	uint32_t id;
	int inside;

	close(offer_output(r, &inside, &id));
	flood(r, inside);
	assert_int_equal(write(inside, "x", 1), -1);
	assert_int_equal(errno, EPIPE);
}

static void a_hushed_link_holds_bytes_until_it_wakes(void **state)
{
	struct rig *r = *state;
	uint32_t id;
	int inside, outside = offer_output(r, &inside, &id);
	char byte;

	link_hush(r->guest, true);
	assert_int_equal(write(inside, "x", 1), 1);
	settle(r);
	assert_int_equal(read(outside, &byte, 1), -1);
	link_hush(r->guest, false);
	settle(r);
	assert_int_equal(read(outside, &byte, 1), 1);
}

static void expect_nonsense(struct rig *r, const void *bytes, size_t size)
{
	assert_int_equal(write(r->raw, bytes, size), size);
	assert_int_equal(link_work(r->host), -1);
	assert_int_equal(errno, EPROTO);
}

static void an_unknown_frame_breaks_the_link(void **state)
{
	expect_nonsense(*state, "Kernel panic", 12);
}

static void an_oversized_frame_is_refused_from_its_head(void **state)
{
	expect_nonsense(*state, (uint8_t[]){ FRAME_REPLY, 0, 0, 0, 0, 1, 0x7f, 0, 0, 0 }, 10);
}

static void a_guest_that_ignores_its_window_breaks_the_link(void **state)
{
	struct rig *r = *state;
	AUTO_BUF struct buf chunk = { 0 };
	uint32_t id;
	int inside, sent = 0;

	offer_output(r, &inside, &id);
	memset(buf_reserve(&chunk, 16384), 0, 16384);
	buf_resize(&chunk, 16384);
	for (; sent < 200 && link_work(r->host) == 0; sent++)
		link_send(r->guest, FRAME_DATA, id, &chunk);
	assert_in_range(sent, 8, 199);
}

int main(void)
{
#define STREAMING(test) cmocka_unit_test_setup_teardown(test, make_streaming, free_rig)
#define PASSING(test) cmocka_unit_test_setup_teardown(test, make_passing, free_rig)
	const struct CMUnitTest tests[] = {
		STREAMING(a_socket_works_both_ways_and_half_closes),
		PASSING(a_socket_works_both_ways_and_half_closes),
		STREAMING(a_stalled_reader_stalls_its_own_stream_alone),
		STREAMING(a_closed_reader_breaks_the_writers_pipe),
		PASSING(a_closed_reader_breaks_the_writers_pipe),
		STREAMING(a_hushed_link_holds_bytes_until_it_wakes),
		STREAMING(an_unknown_frame_breaks_the_link),
		STREAMING(an_oversized_frame_is_refused_from_its_head),
		STREAMING(a_guest_that_ignores_its_window_breaks_the_link),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
