/* The guest init's code is in no library, so the test has it compiled in. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "backends/guest/vm/layer_archive.c" /* NOLINT(bugprone-suspicious-include) */
#include "base/file.h"

#define FIXTURE "tests/fixtures/images/layer-archive-v2"

static int set_up(void **state)
{
	*state = xstrdup("/var/tmp/bg-layer-XXXXXX");
	return mkdtemp(*state) ? 0 : -1;
}

static int tear_down(void **state)
{
	AUTO_FREE char *top = *state;

	return file_remove_tree(AT_FDCWD, top, &(struct err){ 0 });
}

static void assert_whole(const char *archive, const char *upper)
{
	AUTO_FREE char *first = xasprintf("%s/d/a", upper), *second = xasprintf("%s/b", upper);
	struct err e = { 0 };
	struct stat a, b;
	char value[8] = "";

	assert_int_equal(mkdir(upper, 0755), 0);
	layer_archive_unpack(archive, upper, &e);
	assert_string_equal(e.text, "");
	assert_int_equal(stat(first, &a), 0);
	assert_int_equal(stat(second, &b), 0);
	assert_true(a.st_ino == b.st_ino && a.st_nlink == 2 && a.st_size == 5);
	assert_int_equal(getxattr(second, "user.tag", value, sizeof value), 3);
	assert_string_equal(value, "red");
	assert_int_equal(getxattr(second, "user.empty", value, sizeof value), 0);
}

static void links_and_attributes_are_kept(void **state)
{
	AUTO_FREE char *old = xasprintf("%s/old", (char *)*state);
	AUTO_FREE char *new = xasprintf("%s/new", (char *)*state);
	AUTO_FREE char *archive = xasprintf("%s/archive", (char *)*state);

	if (geteuid() != 0) {
		print_message("the fixture's files are root's\n");
		skip();
	}
	assert_whole(FIXTURE, old);
	assert_int_equal(layer_archive_pack(old, archive, &(struct err){ 0 }), 0);
	assert_whole(archive, new);

	uint64_t stamp = layer_archive_stamp(new);

	assert_int_equal(setxattr(new, "user.tag", "x", 1, 0), 0);
	assert_true(layer_archive_stamp(new) != stamp);
}

static void a_link_to_a_file_outside_is_refused(void **state)
{
	AUTO_FREE char *upper = xasprintf("%s/upper", (char *)*state);
	AUTO_FREE char *archive = xasprintf("%s/archive", (char *)*state);
	AUTO_FREE char *made = xasprintf("%s/x", upper);
	FILE *out = fopen(archive, "we");

	fputs(LAYER_ARCHIVE_MAGIC, out);
	fwrite(&(struct header){ S_IFREG, .path_size = 1, .flags = IS_LATER_NAME },
	       sizeof(struct header), 1, out);
	fputs("x", out);
	put_text(out, "../archive");
	fwrite(&(struct header){ 0 }, sizeof(struct header), 1, out);
	fclose(out);
	assert_int_equal(mkdir(upper, 0755), 0);
	assert_int_equal(layer_archive_unpack(archive, upper, &(struct err){ 0 }), -1);
	assert_int_equal(access(made, F_OK), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(links_and_attributes_are_kept, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_link_to_a_file_outside_is_refused, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
