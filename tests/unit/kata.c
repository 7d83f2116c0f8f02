#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "backends/plan/vm_options.h"
#include "backends/rows/kata/kata.h"
#include "base/file.h"
#include "base/mem.h"

#define QEMU "[hypervisor.qemu]\npath = \"/bin/qemu\"\nvirtio_fs_daemon = \"/bin/fsd\"\n"

static const struct vm_options options = { .kata_config = "./configuration.toml" };

static const struct kata_runtime runtime = { .folder = "kata-containers/runtime-rs" };

static void put(const char *path, const char *text)
{
	struct err e;

	assert_int_equal(file_replace(AT_FDCWD, path, text, strlen(text), false, &e), 0);
}

static int enter_empty_folder(UNUSED void **state)
{
	AUTO_FREE char *folder = xasprintf("%s/XXXXXX", getenv("TMPDIR"));

	return mkdtemp(folder) && chdir(folder) == 0 ? mkdir("config.d", 0700) : -1;
}

static void the_hypervisor_is_named_and_a_drop_in_wins(UNUSED void **state)
{
	struct kata_config config;
	struct err e;

	put(options.kata_config,
	    "\xef\xbb\xbf# path = \"/no\"\r\n" QEMU "[runtime]\r\npath = '/no'\r\n");
	put("config.d/10.toml", "[ hypervisor.qemu ]\n  path='/opt/qemu' # Newer.\n");
	assert_int_equal(
		kata_config_read(&(struct launch){ .machine = &options }, &runtime, &config, &e),
		0);
	assert_string_equal(config.hypervisor, "qemu");
	assert_string_equal(config.program, "/opt/qemu");
	assert_string_equal(config.virtiofsd, "/bin/fsd");
	kata_config_free(&config);
}

static void assert_refused(const struct launch *plan, const char *text, const char *words)
{
	struct kata_config config;
	struct err e;

	put(options.kata_config, text);
	assert_int_equal(kata_config_read(plan, &runtime, &config, &e), -1);
	assert_non_null(strstr(e.text, words));
	kata_config_free(&config);
}

static void what_cannot_work_or_be_trusted_is_refused(UNUSED void **state)
{
	AUTO_FREE char *here = realpath(".", NULL);
	struct launch plan = { .machine = &options };

	assert_refused(&plan, "[runtime]\n", "one [hypervisor.NAME]");
	assert_refused(&plan, QEMU "[hypervisor.clh]\n", "one [hypervisor.NAME]");
	assert_refused(&plan, "[hypervisor.firecracker]\n", "gives firecracker no virtiofsd");
	assert_refused(&plan, "[hypervisor.dragonball]\nvirtio_fs_daemon = '/bin/fsd'\n",
		       "as root");
	assert_refused(&plan, "[hypervisor\n", "configuration.toml: ");
	plan.mounts = &(struct mount){ .kind = MOUNT_RW, .source = here };
	plan.mount_count = 1;
	assert_refused(&plan, QEMU, "where an agent can write");
}

static const struct kata_runtime *ask(const char *says, char **version, struct err *e)
{
	AUTO_FREE char *script = xasprintf("#!/bin/sh\necho '%s'\n", says);

	put("shim", script);
	assert_int_equal(chmod("shim", 0700), 0);
	AUTO_FREE char *path = realpath("shim", NULL);

	return kata_runtime_of(path, version, e);
}

static void the_shim_says_where_its_configuration_goes(UNUSED void **state)
{
	AUTO_FREE char *four = NULL, *three = NULL, *none = NULL;
	char target[64] = "";
	struct err e;
	const struct kata_runtime *rust =
		ask("Kata containerd shim (Rust): id: k, version: 4.1.0, commit: c", &four, &e);
	const struct kata_runtime *go =
		ask("Kata containerd shim (Golang): id: k, version: 3.30.0, commit: c", &three, &e);

	assert_string_equal(four, "4.1.0");
	assert_string_equal(three, "3.30.0");
	assert_int_equal(kata_config_link(rust, ".", &e) | kata_config_link(go, ".", &e), 0);
	assert_true(readlink("kata-containers/configuration.toml", target, sizeof target - 1) > 0);
	assert_true(readlink("kata-containers/runtime-rs/configuration.toml", target,
			     sizeof target - 1) > 0);
	assert_string_equal(target, KATA_CONFIG);
	assert_null(ask("runc version: 1", &none, &e));
	assert_non_null(strstr(e.text, "says: runc version: 1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(the_hypervisor_is_named_and_a_drop_in_wins,
				       enter_empty_folder),
		cmocka_unit_test_setup(what_cannot_work_or_be_trusted_is_refused,
				       enter_empty_folder),
		cmocka_unit_test_setup(the_shim_says_where_its_configuration_goes,
				       enter_empty_folder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
