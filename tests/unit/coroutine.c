#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <event2/event.h>
#include <poll.h>

#include "base/coroutine.h"
#include "base/fd.h"
#include "base/mem.h"

struct rig {
	struct event_base *loop;
	struct coroutine *coroutine;
	int from, to;
	int step, events;
	bool done;
};

static void run(void *arg)
{
	struct rig *r = arg;
	AUTO_FREE char *kept = xstrdup("across the waits");

	r->step = 1;
	coroutine_sleep(-1);
	r->step = 2;
	r->events = coroutine_wait(r->from, POLLIN, -1);
	r->step = 3;
	r->events |= coroutine_wait(-1, 0, 1);
	assert_string_equal(kept, "across the waits");
}

static void on_done(void *r)
{
	((struct rig *)r)->done = coroutine_self() == NULL;
}

static int rig_up(void **state)
{
	struct rig *r = *state = xcalloc(1, sizeof *r);

	r->loop = event_base_new();
	r->coroutine = coroutine_start(r->loop, run, on_done, r);
	return fd_pipe(&r->from, &r->to);
}

static int rig_down(void **state)
{
	AUTO_FREE struct rig *r = *state;

	event_base_free(r->loop);
	return close(r->from) | close(r->to);
}

static int step_after_a_turn(struct rig *r)
{
	event_base_loop(r->loop, EVLOOP_NONBLOCK);
	return r->step;
}

static void the_loop_turns_while_it_waits(void **state)
{
	struct rig *r = *state;

	assert_int_equal(r->step, 0);
	assert_int_equal(step_after_a_turn(r), 1);
	assert_int_equal(step_after_a_turn(r), 1);
	coroutine_wake(r->coroutine);
	assert_int_equal(step_after_a_turn(r), 2);
	coroutine_wake(r->coroutine); /* Which ends a sleep, but no wait for a descriptor. */
	assert_int_equal(step_after_a_turn(r), 2);
	assert_int_equal(write(r->to, "x", 1), 1);
	event_base_dispatch(r->loop);
	assert_true(r->done && r->events == POLLIN);
}

static void it_can_be_finished_without_the_loop(void **state)
{
	struct rig *r = *state;

	assert_int_equal(step_after_a_turn(r), 1);
	assert_int_equal(write(r->to, "x", 1), 1);
	coroutine_finish(r->coroutine);
	assert_true(r->done && r->step == 3 && r->events == POLLIN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_loop_turns_while_it_waits, rig_up, rig_down),
		cmocka_unit_test_setup_teardown(it_can_be_finished_without_the_loop, rig_up,
						rig_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
