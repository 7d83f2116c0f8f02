/* What is remembered of a project's masks, on disk. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "session/guard/masks/mask_marks.h"
#include "session/guard/masks/mask_values.h"

#define FIXTURES "tests/fixtures/masks/"

static const struct mask_known example = { "stand-in", "made-up!", 8, false };

struct scratch {
	char dir[32];
	char *path;
	struct secret *key;
};

static int set_up(void **state)
{
	struct scratch *s = *state = xcalloc(1, sizeof *s);

	*s = (struct scratch){ .dir = "/tmp/masks-XXXXXX" };
	s->path = xasprintf("%s/file", mkdtemp(s->dir));
	s->key = secret_new("a made-up key of thirty-two byte", 32);
	return 0;
}

static int tear_down(void **state)
{
	AUTO_FREE struct scratch *s = *state;
	struct err e;

	free(s->path);
	secret_free(s->key);
	return file_remove_tree(AT_FDCWD, s->dir, &e);
}

static void put(const struct scratch *s, const char *bytes, size_t size)
{
	struct err e;

	assert_int_equal(file_replace(AT_FDCWD, s->path, bytes, size, false, &e), 0);
}

static void load(const char *path, struct buf *out)
{
	struct err e;

	assert_int_equal(file_read(AT_FDCWD, path, 1 << 20, out, &e), 0);
}

static void marks_of_version_1_open_and_are_shared(void **state)
{
	const struct scratch *s = *state;
	AUTO_BUF struct buf stored = { 0 };
	struct marks one, other;
	struct err e;

	load(FIXTURES "marks", &stored);
	put(s, stored.data, stored.len);
	assert_int_equal(marks_open(&one, s->path, O_RDWR, s->key, &e), 0);
	assert_int_equal(marks_open(&other, s->path, O_RDWR, s->key, &e), 0);
	assert_int_equal(marks_get(&one, MARK_PATH, "a", 1), MARK_SET | MASK_ENV);
	assert_int_equal(marks_get(&one, MARK_OWN, "a", 1), 0);
	marks_add(&one, MARK_PATH, "a", 1, MASK_GIT);
	marks_add(&one, MARK_GUESS, "a", 1, 0);
	marks_refresh(&other);
	assert_int_equal(marks_get(&other, MARK_PATH, "a", 1), MARK_SET | MASK_ENV | MASK_GIT);
	assert_int_equal(marks_get(&other, MARK_GUESS, "a", 1), 0);
	marks_close(&one);
	marks_close(&other);
}

static void a_flood_of_marks_spares_those_that_last(void **state)
{
	const struct scratch *s = *state;
	const int first = 0, last = 70000;
	struct marks marks;
	struct err e;

	put(s, MARKS_HEADER, strlen(MARKS_HEADER));
	assert_int_equal(marks_open(&marks, s->path, O_RDWR, s->key, &e), 0);
	marks_add(&marks, MARK_PATH, "a", 1, MARK_LASTING);
	for (int i = first; i <= last; i++)
		marks_add(&marks, MARK_INODE, &i, sizeof i, 0);
	marks_close(&marks);
	assert_int_equal(marks_compact(AT_FDCWD, s->path, &e), 0);
	assert_int_equal(marks_open(&marks, s->path, O_RDWR, s->key, &e), 0);
	assert_true(marks_get(&marks, MARK_PATH, "a", 1));
	assert_true(marks_get(&marks, MARK_INODE, &last, sizeof last));
	assert_false(marks_get(&marks, MARK_INODE, &first, sizeof first));
	marks_close(&marks);
}

static void a_value_is_kept_sealed_as_version_1_has_it(void **state)
{
	const struct scratch *s = *state;
	AUTO_BUF struct buf stored = { 0 }, written = { 0 };
	struct known_values values;
	struct err e;

	put(s, KEPT_HEADER, strlen(KEPT_HEADER));
	assert_int_equal(values_open(&values, s->path, s->key, &e), 0);
	for (int i = 0; i < 2; i++)
		assert_int_equal(values_keep(&values, values_add(&values, &example, ".env")), 0);
	values_close(&values);
	load(s->path, &written);
	load(FIXTURES "kept", &stored);
	assert_int_equal(written.len, stored.len);
	assert_memory_equal(written.data, stored.data, stored.len);
	assert_null(memmem(written.data, written.len, example.value, example.size));
}

static void a_torn_record_costs_no_other(void **state)
{
	const struct scratch *s = *state;
	AUTO_BUF struct buf stored = { 0 }, mended = { 0 };
	struct known_values values;
	struct err e;

	load(FIXTURES "kept", &stored);
	buf_add(&stored, "\0\0\1\0x", 5);
	put(s, stored.data, stored.len);
	assert_int_equal(values_compact(AT_FDCWD, s->path, &e), 0);
	load(s->path, &mended);
	assert_int_equal(mended.len, stored.len - 5);
	assert_int_equal(values_open(&values, s->path, s->key, &e), 0);
	values_refresh(&values);
	assert_memory_equal(TAILQ_FIRST(&values.all)->bytes, "stand-inmade-up!", 16);
	values_close(&values);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(marks_of_version_1_open_and_are_shared),
		TEST(a_flood_of_marks_spares_those_that_last),
		TEST(a_value_is_kept_sealed_as_version_1_has_it),
		TEST(a_torn_record_costs_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
