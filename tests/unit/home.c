/* bellglass-home's jail, asked as no supervisor would ask. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>
#include <event2/event.h>

#include "base/ipc/helper.h"
#include "base/mem.h"
#include "session/home/messages.h"

static int on_started(void *helper, UNUSED struct err *e)
{
	channel_send(helper_channel(*(struct helper **)helper), MESSAGE(home_setup, "home"));
	return 0;
}

static void on_failed(UNUSED void *helper, const struct err *why)
{
	fail_msg("%s", why->text);
}

static void on_answer(void *code, UNUSED struct message *reply, const struct err *why)
{
	*(int *)code = why ? why->code : 0;
}

static int seed(struct helper *helper, const char *path)
{
	int code = -1;

	channel_call(helper_channel(helper), MESSAGE(seed, .path = path, .first_text = "text"),
		     done_layout, 30000, on_answer, &code);
	while (code < 0)
		helper_pump(helper, -1);
	return code;
}

static void it_writes_in_the_home_and_nowhere_else(UNUSED void **state)
{
	static const struct helper_spec spec = { .program = "../bellglass-home",
						 .title = "it",
						 .started = on_started,
						 .failed = on_failed };
	AUTO_FREE char *folder = xasprintf("%s/XXXXXX", getenv("TMPDIR"));
	struct event_base *loop = event_base_new();
	struct helper *helper;
	struct err e;

	assert_true(mkdtemp(folder) && chdir(folder) == 0 && mkdir("home", 0700) == 0);
	assert_int_equal(helper_start(&helper, loop, &spec, &helper, &e), 0);
	assert_int_equal(seed(helper, "d/inside"), 0);
	assert_int_equal(access("home/d/inside", F_OK), 0);
	assert_int_equal(seed(helper, "../outside"), EACCES);
	assert_int_equal(access("outside", F_OK), -1);
	helper_free(helper);
	event_base_dispatch(loop);
	event_base_free(loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		it_writes_in_the_home_and_nowhere_else) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
