/* A helper's life. This program is its own helper, when it is run by its bare name. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/ipc/helper.h"
#include "base/ipc/jailed.h"
#include "base/mem.h"

enum deed { ANSWER, DIE, SLEEP, SPIN, WORK, BABBLE, REFUSE_TO_START };

struct order {
	enum deed deed;
};
LAYOUT(order, FIELD(deed))

struct report {
	int pid;
	bool has_environment;
};
LAYOUT(report, FIELD(pid), FIELD(has_environment))

static void obey(void *arg, struct message *m)
{
	struct channel *c = *(struct channel **)arg;
	enum deed deed = ((struct order *)m->body)->deed;

	if (deed == REFUSE_TO_START)
		jailed_fail(c, &(struct err){ 0, "no coffee" });
	jailed_begin(c);
	if (deed == DIE)
		_exit(1);
	if (deed == BABBLE)
		channel_send(c, MESSAGE(order, 0));
	if (deed == SLEEP)
		pause();
	for (int64_t end = clock_ms() + 6500; deed == WORK && clock_left(end); usleep(1000))
		jailed_busy(c);
	for (int64_t end = clock_ms() + 100000; deed == SPIN && clock_left(end);)
		continue;
	channel_reply(c, m->call, MESSAGE(report, getpid(), getenv("CANARY") != NULL));
}

static void leave(UNUSED void *arg, UNUSED const struct err *why)
{
	_exit(0);
}

static _Noreturn void be_helper(char **argv)
{
	static const struct handler handlers[] = { { order_layout, obey }, { 0 } };
	static const struct channel_owner owner = { .handlers = handlers, .closed = leave };
	static struct channel *c;

	c = jailed_connect(argv, &owner, &c);
	for (;;)
		channel_pump(c, -1);
}

struct rig {
	struct helper *helper;
	int starts;
	const char *lost;
	struct err failure;
	bool waiting;
	struct report report;
};

static int started(void *r, UNUSED struct err *e)
{
	((struct rig *)r)->starts++;
	return 0;
}

static void lost(void *r, const char *why)
{
	((struct rig *)r)->lost = why;
}

static void failed(void *r, const struct err *why)
{
	((struct rig *)r)->failure = *why;
}

static void on_report(void *arg, struct message *reply, UNUSED const struct err *why)
{
	struct rig *r = arg;

	r->waiting = false;
	r->report = reply ? *(struct report *)reply->body : (struct report){ 0 };
}

static void start(struct rig *r, struct event_base *loop)
{
	static const struct helper_spec spec = {
		"helper",           "the tester", .deaths_max = 3,
		.started = started, .lost = lost, .failed = failed
	};

	assert_int_equal(helper_start(&r->helper, loop, &spec, r, &r->failure), 0);
}

static void send_order(struct rig *r, enum deed deed)
{
	r->waiting = true;
	channel_call(helper_channel(r->helper), MESSAGE(order, deed), report_layout, -1, on_report,
		     r);
}

/* Returns the pid that answered, or 0. */
static int order(struct rig *r, enum deed deed)
{
	send_order(r, deed);
	while (r->waiting)
		helper_pump(r->helper, -1);
	return r->report.pid;
}

static void one_that_dies_or_babbles_is_replaced(void **state)
{
	struct rig r = { 0 };

	setenv("CANARY", "1", 1);
	start(&r, *state);
	int first = order(&r, ANSWER);

	assert_true(first && !r.report.has_environment);
	assert_true(!order(&r, DIE) && !order(&r, BABBLE));
	assert_true(order(&r, ANSWER) && r.report.pid != first);
	assert_int_equal(r.starts, 3);
	assert_string_equal(r.lost, "died");
	helper_free(r.helper);
}

static void one_that_keeps_dying_or_cannot_start_is_given_up(void **state)
{
	struct rig dying = { 0 }, unable = { 0 };

	start(&dying, *state);
	start(&unable, *state);
	for (int i = 0; i < 100 && helper_running(dying.helper); i++)
		order(&dying, DIE);
	assert_string_equal(dying.failure.text, "the tester cannot run: it keeps dying");
	assert_true(!order(&unable, REFUSE_TO_START) && !order(&unable, ANSWER));
	assert_string_equal(unable.failure.text, "the tester cannot run: no coffee");
	helper_free(dying.helper);
	helper_free(unable.helper);
}

static void one_that_hangs_is_replaced_and_one_that_works_is_not(void **state)
{
	struct rig sleeper = { 0 }, spinner = { 0 }, worker = { 0 }, stopped = { 0 };
	struct rig *all[] = { &sleeper, &spinner, &worker, &stopped };
	AUTO_FD int work = -1, bell = -1;

	for (size_t i = 0; i < COUNT(all); i++)
		start(all[i], *state);
	kill(order(&stopped, ANSWER), SIGSTOP);
	assert_true(fd_pipe(&work, &bell) == 0 && write(bell, "x", 1) == 1);
	helper_watch(stopped.helper, work);
	send_order(&sleeper, SLEEP);
	send_order(&spinner, SPIN);
	send_order(&worker, WORK);
	while (sleeper.waiting || spinner.waiting || worker.waiting || !stopped.lost)
		event_base_loop(*state, EVLOOP_ONCE);
	assert_true(worker.report.pid && !worker.lost);
	assert_string_equal(sleeper.lost, "hung");
	assert_string_equal(spinner.lost, "hung");
	assert_string_equal(stopped.lost, "hung");
	for (size_t i = 0; i < COUNT(all); i++) {
		assert_true(order(all[i], ANSWER));
		helper_free(all[i]->helper);
	}
}

/* Kept to the end, with what it has yet to reap. */
static struct event_base *volatile loop;

static int make_loop(void **state)
{
	*state = loop = event_base_new();
	return 0;
}

int main(UNUSED int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_that_dies_or_babbles_is_replaced),
		cmocka_unit_test(one_that_keeps_dying_or_cannot_start_is_given_up),
		cmocka_unit_test(one_that_hangs_is_replaced_and_one_that_works_is_not),
	};

	if (strcmp(argv[0], "helper") == 0)
		be_helper(argv);
	return cmocka_run_group_tests(tests, make_loop, NULL);
}
