#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/watches.h"

static void note(void *log, const struct watch_event *event)
{
	buf_printf(log, "%s:%s%s ", (const char *)event->owner, event->name ? event->name : ".",
		   event->repeats ? "+" : "");
}

static void events_go_to_a_watchs_owner_until_it_is_gone(UNUSED void **state)
{
	char path[] = "/tmp/watches-XXXXXX";
	int dir = open(mkdtemp(path), O_PATH | O_CLOEXEC);
	AUTO_BUF struct buf log = { 0 };
	struct watches w;

	watches_open(&w);
	int number = watches_add(&w, dir, IN_CREATE | IN_DELETE);

	assert_int_equal(watches_add_path(&w, path, IN_CREATE | IN_DELETE), number);
	assert_int_equal(watches_drain(&w, note, &log), WATCHES_QUIET);
	mkdirat(dir, "a", 0700);
	assert_int_equal(watches_drain(&w, note, &log), WATCHES_DRAINED);
	watches_set_owner(&w, number, "one");
	watches_set_owner(&w, number, "two");
	unlinkat(dir, "a", AT_REMOVEDIR);
	mkdirat(dir, "b", 0700);
	unlinkat(dir, "b", AT_REMOVEDIR);
	close(dir);
	rmdir(path);
	assert_int_equal(watches_drain(&w, note, &log), WATCHES_DRAINED);
	assert_string_equal(buf_text(&log), "two:a two:b+ two:b two:. ");
	assert_null(watches_owner(&w, number));
	watches_close(&w);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_go_to_a_watchs_owner_until_it_is_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
