#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/distro.h"
#include "base/mem.h"
#include "base/text.h"

static void the_command_suits_the_family(UNUSED void **state)
{
	AUTO_FREE char *ubuntu = distro_command_for("NAME=x\nID=ubuntu\nID_LIKE=debian\n", "runsc");
	AUTO_FREE char *rocky =
		distro_command_for("ID=\"rocky\"\nID_LIKE=\"rhel fedora\"", "uidmap");

	assert_true(text_ends(ubuntu, "apt install runsc"));
	assert_true(text_ends(rocky, "dnf install shadow-utils"));
}

static void none_is_made_up(UNUSED void **state)
{
	assert_null(distro_command_for("ID=fedora\n", "runsc"));
	assert_null(distro_command_for("ID=nixos\n", "runc"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_command_suits_the_family),
		cmocka_unit_test(none_is_made_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
