#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/sparse.h"

/* A sysfs file claims a page and holds a few bytes, like one that shrinks under the copy. */
static void a_source_that_ends_early_is_an_error(void **state)
{
	AUTO_FD int in = open("/sys/devices/system/cpu/online", O_RDONLY | O_CLOEXEC);
	AUTO_FD int out = memfd_create("copy", MFD_CLOEXEC);

	(void)state;
	assert_true(in >= 0 && out >= 0);
	assert_int_equal(sparse_copy(in, out, 1), 0);
	assert_int_equal(lseek(out, 0, SEEK_END), 1);
	assert_int_equal(sparse_copy(in, out, 4096), -1);
	assert_int_equal(errno, ENODATA);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_source_that_ends_early_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
