/* Both ends of a link in one process, with a carrier that the test cuts, and a hostile peer. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/link_private.h"
#include "base/mem.h"

enum { STREAMS = 4, PATIENCE_MS = 60000 };

struct side {
	struct link *link;
	int wire;          /* The test's end of its carrier. */
	int ends[STREAMS]; /* And of its streams, which are labelled with their index. */
	int joined, lost, loss, closed, why;
};

static int on_accept(void *arg, const char *label)
{
	struct side *s = arg;
	int ours;

	if (label[0] < '0' || label[0] >= '0' + STREAMS)
		return -1;
	fd_drop(&s->ends[label[0] - '0']);
	assert_int_equal(fd_pair(&ours, &s->ends[label[0] - '0']), 0);
	fd_nonblock(s->ends[label[0] - '0']);
	return ours;
}

static void on_joined(void *arg)
{
	((struct side *)arg)->joined++;
}

static void on_lost(void *arg, const struct err *why)
{
	((struct side *)arg)->lost++;
	((struct side *)arg)->loss = why->code;
}

static void on_closed(void *arg, const struct err *why)
{
	((struct side *)arg)->closed++;
	((struct side *)arg)->why = why->code;
}

static const struct link_owner patient = { 10 * PATIENCE_MS, 0,       on_accept,
					   on_joined,        on_lost, on_closed };
static const struct link_owner hasty = { 200, 200, on_accept, on_joined, on_lost, on_closed };

static void rewire(struct side *s)
{
	int theirs;

	fd_drop(&s->wire);
	assert_int_equal(fd_pair(&s->wire, &theirs), 0);
	fd_nonblock(s->wire);
	link_carry(s->link, theirs, -1);
}

static void begin(struct side *s, const struct link_owner *owner)
{
	*s = (struct side){ .wire = -1, .ends = { -1, -1, -1, -1 } };
	s->link = link_new(owner, s, &(struct err){ 0 });
	rewire(s);
}

static void finish(struct side *s)
{
	link_free(s->link);
	fd_drop(&s->wire);
	for (int i = 0; i < STREAMS; i++)
		fd_drop(&s->ends[i]);
}

static void open_stream(struct side *s, int i)
{
	s->ends[i] = link_connect(s->link, (char[]){ (char)('0' + i), '\0' });
	fd_nonblock(s->ends[i]);
}

static void carry(const struct side *from, const struct side *to, size_t most)
{
	static char bytes[1 << 16];
	ssize_t n = recv(from->wire, bytes, MIN(most, sizeof bytes), MSG_PEEK);

	if (n > 0 && (n = write(to->wire, bytes, (size_t)n)) > 0)
		assert_int_equal(read(from->wire, bytes, (size_t)n), n);
}

static void step(struct side *a, struct side *b)
{
	link_pump(a->link, 0);
	carry(a, b, SIZE_MAX);
	link_pump(b->link, 0);
	carry(b, a, SIZE_MAX);
}

#define UNTIL(condition, work)                                                                     \
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !(condition); (work))                    \
	assert_true(clock_ms() < deadline)

static uint32_t draw(uint64_t *seed, uint32_t below)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(*seed >> 33) % below;
}

/* One direction of one stream. Each byte depends on its place, so that a slip shows. */
struct transfer {
	size_t size, put, got;
	bool shut, ended;
};

static uint8_t byte_at(const struct transfer *f, size_t at)
{
	return (uint8_t)((at + f->size) * 2654435761U >> 13);
}

static void put(struct transfer *f, int fd, size_t most)
{
	static uint8_t bytes[1 << 16];
	size_t size = MIN(most, f->size - f->put);

	if (fd < 0 || f->shut)
		return;
	for (size_t i = 0; i < size; i++)
		bytes[i] = byte_at(f, f->put + i);
	ssize_t n = write(fd, bytes, size);

	f->put += n > 0 ? (size_t)n : 0;
	f->shut = f->put == f->size && shutdown(fd, SHUT_WR) == 0;
}

static void get(struct transfer *f, int fd, size_t most)
{
	static uint8_t bytes[1 << 16];
	ssize_t n = fd < 0 ? -1 : read(fd, bytes, most);

	for (ssize_t i = 0; i < n; i++)
		if (bytes[i] != byte_at(f, f->got++))
			fail_msg("byte %zu is wrong", f->got - 1);
	if (n == 0) {
		assert_int_equal(f->got, f->size);
		f->ended = true;
	}
}

/* Does one thing at random. Returns whether it cut the carrier. */
static bool act(struct side sides[2], struct transfer flows[2][STREAMS], uint64_t *seed)
{
	uint32_t who = draw(seed, 2), i = draw(seed, STREAMS), what = draw(seed, 400);
	size_t most = 1 + draw(seed, 1U << (1 + draw(seed, 16)));

	if (what == 0) {
		/* What is on the wire is lost. One side may notice before it gets the next. */
		fd_drop(&sides[who].wire);
		for (uint32_t n = draw(seed, 4); n > 0; n--)
			link_pump(sides[who].link, 0);
		rewire(&sides[0]);
		rewire(&sides[1]);
	} else if (what < 100) {
		put(&flows[who][i], sides[who].ends[i], most);
	} else if (what < 200) {
		get(&flows[who][i], sides[!who].ends[i], most);
	} else if (what < 300) {
		carry(&sides[who], &sides[!who], most * 8);
	} else {
		link_pump(sides[who].link, 0);
	}
	return what == 0;
}

static bool all_ended(struct transfer flows[2][STREAMS])
{
	for (int i = 0; i < 2 * STREAMS; i++)
		if (!flows[i / STREAMS][i % STREAMS].ended)
			return false;
	return true;
}

static void nothing_is_lost_or_doubled_across_cuts(UNUSED void **state)
{
	const char *chosen = getenv("SEED");
	uint64_t first = chosen ? strtoull(chosen, NULL, 10) : 1;
	int cuts = 0;

	for (uint64_t run = first; run < first + 12; run++) {
		struct side sides[2];
		struct transfer flows[2][STREAMS] = { 0 };
		uint64_t seed = run;

		begin(&sides[0], &patient);
		begin(&sides[1], &patient);
		for (int i = 0; i < STREAMS; i++) {
			open_stream(&sides[i % 2], i);
			flows[0][i].size = draw(&seed, i ? 50000 : 2 * LINK_WINDOW);
			flows[1][i].size = draw(&seed, 200000);
		}
		UNTIL(all_ended(flows) || sides[0].closed || sides[1].closed,
		      cuts += act(sides, flows, &seed));
		if (!all_ended(flows))
			fail_msg("the link closed with SEED=%llu", (unsigned long long)run);
		UNTIL(!link_streams(sides[0].link) && !link_streams(sides[1].link),
		      step(&sides[0], &sides[1]));
		finish(&sides[0]);
		finish(&sides[1]);
	}
	assert_true(cuts > 100);
}

static void unread_stream_holds_up_no_other(UNUSED void **state)
{
	struct side a, b;
	struct transfer stuck = { .size = 8 * LINK_WINDOW }, other = { .size = 100000 };

	begin(&a, &patient);
	begin(&b, &patient);
	open_stream(&a, 0);
	open_stream(&a, 1);
	for (int i = 0; i < 500; i++, step(&a, &b))
		put(&stuck, a.ends[0], 1 << 16);
	assert_in_range(stuck.put, LINK_WINDOW, 2 * LINK_WINDOW);
	UNTIL(other.ended,
	      (put(&other, a.ends[1], 999), step(&a, &b), get(&other, b.ends[1], 999)));
	UNTIL(stuck.ended,
	      (put(&stuck, a.ends[0], 1 << 16), step(&a, &b), get(&stuck, b.ends[0], 1 << 16)));
	finish(&a);
	finish(&b);
}

static void refused_stream_is_closed(UNUSED void **state)
{
	struct side a, b;
	char byte;

	begin(&a, &patient);
	begin(&b, &patient);
	a.ends[0] = link_connect(a.link, "unknown");
	UNTIL(!link_streams(a.link), step(&a, &b));
	assert_int_equal(read(a.ends[0], &byte, 1), 0);
	assert_int_equal(a.closed + b.closed, 0);
	finish(&a);
	finish(&b);
}

static void end_delivers_what_was_read(UNUSED void **state)
{
	struct side a, b;
	struct transfer last = { .size = LINK_WINDOW / 2 };

	begin(&a, &patient);
	begin(&b, &patient);
	open_stream(&a, 0);
	UNTIL(last.shut, (put(&last, a.ends[0], 1 << 16), step(&a, &b)));
	for (int i = 0; i < 100; i++)
		step(&a, &b);
	link_end(a.link);
	UNTIL(a.closed, step(&a, &b));
	UNTIL(last.ended && b.closed, (step(&a, &b), get(&last, b.ends[0], 1 << 16)));
	assert_int_equal(a.why + b.why + a.lost + b.lost, 0);
	finish(&a);
	finish(&b);
}

static void idle_carrier_is_kept_and_silent_one_lost(UNUSED void **state)
{
	struct side a, b;

	begin(&a, &hasty);
	begin(&b, &patient);
	/* The side that would wait longer keeps the other's pace. */
	for (int beats = 0; beats < 8; beats++) {
		carry(&a, &b, SIZE_MAX);
		UNTIL(fd_wait(b.wire, POLLIN, 0) > 0, link_pump(b.link, PATIENCE_MS));
		carry(&b, &a, SIZE_MAX);
		link_pump(a.link, 0);
	}
	assert_int_equal(a.lost, 0);
	UNTIL(a.lost, link_pump(a.link, PATIENCE_MS));
	assert_int_equal(a.loss, ETIMEDOUT);
	assert_false(link_is_joined(a.link));
	rewire(&a);
	UNTIL(a.lost == 2, link_pump(a.link, PATIENCE_MS));
	assert_int_equal(a.closed, 0);
	finish(&a);
	finish(&b);
}

static void another_peer_is_not_resumed(UNUSED void **state)
{
	struct side a, b;

	begin(&a, &patient);
	begin(&b, &patient);
	open_stream(&a, 0);
	UNTIL(a.joined && b.joined, step(&a, &b));
	finish(&b);
	begin(&b, &patient);
	rewire(&a);
	UNTIL(a.closed && b.closed, step(&a, &b));
	assert_int_equal(a.why, ESTALE);
	assert_int_equal(b.why, ESTALE);
	assert_int_equal(b.ends[0], -1);
	finish(&a);
	finish(&b);
}

static void add_greeting(struct buf *b, int version, uint64_t position)
{
	buf_puts(b, "Welcome!\n" LINK_MAGIC);
	buf_number(b, (uint64_t)version, 1);
	buf_number(b, 7, 8);
	buf_number(b, 0, 8);
	buf_number(b, PATIENCE_MS, 4);
	buf_number(b, position, 8);
}

static void add_frame(struct buf *b, int kind, uint32_t id, const void *body, size_t size)
{
	buf_number(b, (uint64_t)kind, 1);
	buf_number(b, id, 4);
	buf_number(b, size, 2);
	buf_add(b, body, size);
}

/* Says and empties b. Returns the code that the link closed with, or -1 if it did not. */
static int verdict(struct buf *b)
{
	struct side s;
	size_t said = 0;

	begin(&s, &patient);
	while (!s.closed && (link_pump(s.link, 0) == 0 || said < b->len)) {
		ssize_t n = write(s.wire, b->data + said, b->len - said);

		said += n > 0 ? (size_t)n : 0;
	}
	finish(&s);
	buf_free(b);
	return s.closed ? s.why : -1;
}

static void bad_frames_close_the_link(UNUSED void **state)
{
	static const struct {
		int verdict, kind;
		uint32_t id;
		const char *body;
		size_t size;
	} cases[] = {
		{ -1, LINK_DATA, 3, "hi", 2 },
		{ -1, LINK_OPEN, 5, "1", 1 },
		{ -1, LINK_ACK, 0, "\0\0\0\0\0\0\0\0", 8 },
		{ EPROTO, 99, 3, "", 0 },
		{ EPROTO, LINK_DATA, 5, "hi", 2 },
		{ EPROTO, LINK_DATA, 2, "hi", 2 },
		{ EPROTO, LINK_OPEN, 3, "1", 1 },
		{ EPROTO, LINK_OPEN, 4, "1", 1 },
		{ EPROTO, LINK_OPEN, 5, "1\0", 2 },
		{ EPROTO, LINK_CREDIT, 3, "\0\0\0\1", 4 },
		{ EPROTO, LINK_ACK, 0, "\0\0\0\0\0\0\0\1", 8 },
		{ EPROTO, LINK_ACK, 0, "", 0 },
	};
	struct buf b = { 0 };

	for (size_t i = 0; i < COUNT(cases); i++) {
		add_greeting(&b, LINK_VERSION, 0);
		add_frame(&b, LINK_OPEN, 3, "0", 1);
		add_frame(&b, cases[i].kind, cases[i].id, cases[i].body, cases[i].size);
		assert_int_equal(verdict(&b), cases[i].verdict);
	}
	add_greeting(&b, LINK_VERSION + 1, 0);
	assert_int_equal(verdict(&b), EPROTONOSUPPORT);
	add_greeting(&b, LINK_VERSION, 1);
	assert_int_equal(verdict(&b), EPROTO);
}

static void floods_close_the_link(UNUSED void **state)
{
	static const char chunk[LINK_CHUNK];
	struct buf b = { 0 };

	for (int i = 0; i < 3; i++)
		buf_add(&b, chunk, sizeof chunk);
	assert_int_equal(verdict(&b), EPROTO);

	add_greeting(&b, LINK_VERSION, 0);
	add_frame(&b, LINK_OPEN, 3, "0", 1);
	while (b.len < 2 * LINK_WINDOW)
		add_frame(&b, LINK_DATA, 3, chunk, sizeof chunk);
	assert_int_equal(verdict(&b), EPROTO);

	/* Each refusal is kept until it is acknowledged. */
	add_greeting(&b, LINK_VERSION, 0);
	for (uint32_t i = 1; i < 1000000; i++)
		add_frame(&b, LINK_OPEN, i * 2 + 1, "", 0);
	assert_int_equal(verdict(&b), EPROTO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nothing_is_lost_or_doubled_across_cuts),
		cmocka_unit_test(unread_stream_holds_up_no_other),
		cmocka_unit_test(refused_stream_is_closed),
		cmocka_unit_test(end_delivers_what_was_read),
		cmocka_unit_test(idle_carrier_is_kept_and_silent_one_lost),
		cmocka_unit_test(another_peer_is_not_resumed),
		cmocka_unit_test(bad_frames_close_the_link),
		cmocka_unit_test(floods_close_the_link),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
