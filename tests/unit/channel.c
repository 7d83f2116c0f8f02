/* Both ends of a channel in one process, with and without the passing of descriptors. */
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

#include "base/fd.h"
#include "base/ipc/private.h"
#include "base/ipc/stream.h"
#include "base/mem.h"
#include "tests/unit/sample_message.h"

struct offer {
	struct descriptor end;
};
LAYOUT(offer, FIELD(end))

struct rig {
	struct channel *guest, *host;
	int raw; /* Writes to the host as the guest would. */
	int got, closed;
	struct sample *sample;
	uint32_t call;
	int replies, failure;
};

static void on_offer(void *arg, struct message *m)
{
	((struct rig *)arg)->got = fd_take(&((struct offer *)m->body)->end.fd);
}

static void on_sample(void *arg, struct message *m)
{
	struct rig *r = arg;

	message_free(r->sample);
	r->sample = mem_take(&m->body);
	r->call = m->call;
}

static void on_done(void *arg, UNUSED struct message *m)
{
	channel_free(mem_take(&((struct rig *)arg)->host));
}

static void on_closed(void *arg, const struct err *why)
{
	struct rig *r = arg;

	r->closed = r->closed ? r->closed : why->code;
}

static void on_reply(void *arg, struct message *reply, const struct err *why)
{
	struct rig *r = arg;

	r->replies += reply != NULL;
	r->failure = why ? why->code : 0;
}

static void settle(struct rig *r)
{
	while (channel_pump(r->guest, 0) == 0 || (r->host && channel_pump(r->host, 0) == 0))
		continue;
}

static int make_rig(void **state, bool passes)
{
	static const struct handler handlers[] = {
		{ offer_layout, on_offer },
		{ sample_layout, on_sample },
		{ done_layout, on_done },
		{ 0 },
	};
	static const struct channel_owner owner = { .handlers = handlers, .closed = on_closed };
	struct rig *r = *state = xcalloc(1, sizeof *r);
	int one, other;

	signal(SIGPIPE, SIG_IGN);
	assert_int_equal(fd_pair(&one, &other), 0);
	r->raw = dup(one);
	r->guest = channel_over(one, passes ? -1 : dup(one), &owner, r);
	r->host = channel_over(other, passes ? -1 : dup(other), &owner, r);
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

	channel_free(r->guest);
	channel_free(r->host);
	message_free(r->sample);
	close(r->raw);
	free(r);
	return 0;
}

/* A pipe that the guest writes at *inside. Returns the host's end. */
static int offer_output(struct rig *r, int *inside, uint32_t *id)
{
	AUTO_FD int end = -1;

	assert_int_equal(fd_pipe(&end, inside), 0);
	fd_nonblock(*inside);
	channel_send(r->guest, MESSAGE(offer, { end }));
	*id = stream_last(r->guest);
	settle(r);
	fd_nonblock(r->got);
	return r->got;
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
	channel_send(r->guest, MESSAGE(offer, { offered }));
	close(offered);
	settle(r);
	expect(r, r->got, inside, "request");
	shutdown(r->got, SHUT_WR);
	settle(r);
	assert_int_equal(read(inside, &byte, 1), 0);
	expect(r, inside, r->got, "response");
	close(inside);
	settle(r);
	assert_int_equal(read(r->got, &byte, 1), 0);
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
	assert_true(stream_drained(r->guest, calm_id));
	assert_false(stream_drained(r->guest, busy_id));
	for (ssize_t n; (n = read(busy, chunk, sizeof chunk)) > 0; left -= (size_t)n)
		settle(r);
	assert_int_equal(left, 0);
	assert_true(stream_drained(r->guest, busy_id));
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

static void paused_streams_hold_their_bytes(void **state)
{
	struct rig *r = *state;
	uint32_t id;
	int inside, outside = offer_output(r, &inside, &id);
	char byte;

	stream_pause(r->guest, true);
	assert_int_equal(write(inside, "x", 1), 1);
	settle(r);
	assert_int_equal(read(outside, &byte, 1), -1);
	stream_pause(r->guest, false);
	settle(r);
	assert_int_equal(read(outside, &byte, 1), 1);
}

static void corked_messages_wait_and_then_arrive(void **state)
{
	struct rig *r = *state;

	channel_cork(r->guest, true);
	channel_send(r->guest, MESSAGE(done, 0));
	assert_false(channel_has_input(r->host));
	channel_cork(r->guest, false);
	settle(r);
	assert_null(r->host);
}

static void a_limited_peer_may_say_that_much_and_no_more(void **state)
{
	struct rig *r = *state;

	channel_limit(r->host, 100);
	channel_send(r->guest, MESSAGE(offer, { -1 }));
	settle(r);
	assert_int_equal(r->closed, 0);
	for (int i = 0; i < 10; i++)
		channel_ping(r->guest);
	settle(r);
	assert_int_equal(r->closed, EPROTO);
}

static void a_limited_peer_may_send_no_descriptor(void **state)
{
	struct rig *r = *state;
	int inside, offered;

	assert_int_equal(fd_pair(&inside, &offered), 0);
	channel_limit(r->host, 100);
	channel_send(r->guest, MESSAGE(offer, { offered }));
	close(inside);
	close(offered);
	settle(r);
	assert_int_equal(r->closed, EPROTO);
}

static void expect_nonsense(struct rig *r, const void *bytes, size_t size)
{
	assert_int_equal(write(r->raw, bytes, size), size);
	settle(r);
	assert_int_equal(r->closed, EPROTO);
}

static void an_unknown_frame_closes_it(void **state)
{
	expect_nonsense(*state, "Kernel panic", 12);
}

static void an_oversized_frame_is_refused_from_its_head(void **state)
{
	expect_nonsense(*state, (uint8_t[]){ FRAME_REPLY, 0, 0, 0, 0, 1, 0x7f, 0, 0, 0 }, 10);
}

static void a_peer_that_ignores_its_window_closes_it(void **state)
{
	static const char chunk[16384];
	struct rig *r = *state;
	uint32_t id;
	int inside, sent = 0;

	offer_output(r, &inside, &id);
	for (; sent < 200 && !r->closed; sent++) {
		channel_frame(r->guest, FRAME_DATA, id, chunk, sizeof chunk);
		settle(r);
	}
	assert_in_range(sent, 8, 199);
}

static void every_kind_of_member_arrives(void **state)
{
	struct rig *r = *state;
	struct pair pairs[] = { { "one", 1 }, { NULL, -2 } };
	AUTO_FREE char *large = xcalloc(1, 1 << 20);

	channel_send(r->guest, MESSAGE(sample, .flag = true, .port = 65535, .number = INT64_MIN,
				       .name = "12345678", .data = { large, 1 << 20 },
				       .words = { (char *[]){ "a", "" }, 2, 0 }, .file = { -1 },
				       .hash = { 1, 0, 2, 3 }, .label = "abc", .first = { "x", 7 },
				       .pairs = pairs, .pair_count = 2));
	settle(r);
	const struct sample *s = r->sample;

	assert_true(s->flag && s->port == 65535 && s->number == INT64_MIN && s->file.fd == -1);
	assert_string_equal(s->name, "12345678");
	assert_int_equal(s->data.size, 1 << 20);
	assert_true(s->words.count == 2 && !*s->words.items[1] && !s->words.items[2]);
	assert_memory_equal(s->hash, "\1\0\2\3", 4);
	assert_string_equal(s->label, "abc");
	assert_true(s->first.value == 7 && s->pair_count == 2 && s->pairs[1].value == -2);
	assert_string_equal(s->pairs[1].key, "");
	assert_int_equal(r->call, 0);
}

static void expect_refusal(struct rig *r, struct message m)
{
	channel_send(r->guest, m);
	settle(r);
	assert_null(r->sample);
	assert_int_equal(r->closed, EPROTO);
}

static void a_text_past_its_limit_closes_it(void **state)
{
	expect_refusal(*state, MESSAGE(sample, .name = "123456789", .file = { -1 }));
}

static void a_list_past_its_limit_closes_it(void **state)
{
	struct pair pairs[4] = { 0 };

	expect_refusal(*state, MESSAGE(sample, .file = { 0 }, .pairs = pairs, .pair_count = 4));
}

static void a_message_without_a_handler_closes_it(void **state)
{
	expect_refusal(*state, MESSAGE(pair, 0));
}

static void call(struct rig *r, int timeout_ms)
{
	channel_call(r->guest, MESSAGE(sample, .file = { -1 }), done_layout, timeout_ms, on_reply,
		     r);
	settle(r);
}

static void a_call_is_answered_refused_or_forgotten(void **state)
{
	struct rig *r = *state;

	call(r, -1);
	channel_reply(r->host, r->call, MESSAGE(done, 0));
	channel_reply(r->host, r->call, MESSAGE(done, 0));
	call(r, -1);
	channel_refuse(r->host, r->call, &(struct err){ EBUSY, "busy" });
	call(r, -1);
	channel_forget(r->guest, r);
	channel_reply(r->host, r->call, MESSAGE(done, 0));
	settle(r);
	assert_true(r->replies == 1 && r->failure == EBUSY && !r->closed);
}

static void a_call_times_out_and_a_late_reply_does_no_harm(void **state)
{
	struct rig *r = *state;

	call(r, 1);
	while (!r->failure)
		assert_int_equal(channel_pump(r->guest, 10000), 0);
	channel_reply(r->host, r->call, MESSAGE(done, 0));
	settle(r);
	assert_true(r->replies == 0 && r->failure == ETIMEDOUT && !r->closed);
}

static void calls_fail_when_a_handler_frees_the_other_end(void **state)
{
	struct rig *r = *state;

	call(r, -1);
	channel_send(r->guest, MESSAGE(done, 0));
	channel_send(r->guest, MESSAGE(done, 0));
	settle(r);
	channel_pump(r->guest, 0);
	assert_true(r->failure == EPIPE && r->closed == EPIPE);
	r->failure = 0;
	channel_call(r->guest, MESSAGE(done, 0), done_layout, -1, on_reply, r);
	assert_true(!r->failure && fd_wait(channel_fd(r->guest), POLLIN, 10000));
	settle(r);
	assert_true(r->failure == EPIPE && !fd_wait(channel_fd(r->guest), POLLIN, 0));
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
		STREAMING(paused_streams_hold_their_bytes),
		STREAMING(corked_messages_wait_and_then_arrive),
		STREAMING(a_limited_peer_may_say_that_much_and_no_more),
		STREAMING(a_limited_peer_may_send_no_descriptor),
		STREAMING(an_unknown_frame_closes_it),
		STREAMING(an_oversized_frame_is_refused_from_its_head),
		STREAMING(a_peer_that_ignores_its_window_closes_it),
		STREAMING(every_kind_of_member_arrives),
		PASSING(every_kind_of_member_arrives),
		PASSING(a_text_past_its_limit_closes_it),
		PASSING(a_list_past_its_limit_closes_it),
		PASSING(a_message_without_a_handler_closes_it),
		PASSING(a_limited_peer_may_send_no_descriptor),
		PASSING(a_call_is_answered_refused_or_forgotten),
		PASSING(a_call_times_out_and_a_late_reply_does_no_harm),
		PASSING(calls_fail_when_a_handler_frees_the_other_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
