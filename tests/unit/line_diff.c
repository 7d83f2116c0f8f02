#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/guard/holds/line_diff.h"

static struct buf lent(const char *text)
{
	return (struct buf){ .data = (char *)text, .len = strlen(text) };
}

static void expect(const char *old, const char *now, const char *hunks)
{
	AUTO_BUF struct buf out = { 0 };
	const struct buf a = lent(old), b = lent(now);

	assert_true(line_diff(&a, &b, &out));
	assert_string_equal(buf_text(&out), hunks);
}

static void hunks_are_as_diff_gives_them(UNUSED void **state)
{
	expect("a\n", "a\n", "");
	expect("", "a\nb\n", "@@ -0,0 +1,2 @@\n+a\n+b\n");
	expect("a\n", "", "@@ -1 +0,0 @@\n-a\n");
	expect("a\n", "a", "@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file\n");
	expect("a\n1\n2\n3\n4\n5\n6\nb\n", "1\n2\n3\n4\n5\n6\n",
	       "@@ -1,8 +1,6 @@\n-a\n 1\n 2\n 3\n 4\n 5\n 6\n-b\n");
	expect("a\n1\n2\n3\n4\n5\n6\n7\n", "1\n2\n3\n4\n5\n6\n7\nb\n",
	       "@@ -1,4 +1,3 @@\n-a\n 1\n 2\n 3\n@@ -6,3 +5,4 @@\n 5\n 6\n 7\n+b\n");
}

/* Every line of these texts is one letter. */
static void apply(const struct buf *old, const char *hunks, struct buf *out)
{
	size_t at = 0;

	for (; *hunks; hunks = strchr(hunks, '\n') + 1) {
		size_t first = *hunks == '@' ? strtoul(hunks + strlen("@@ -"), NULL, 10) : 0;

		for (; at + 2 < 2 * first; at += 2)
			buf_add(out, old->data + at, 2);
		if (*hunks == ' ' || *hunks == '+')
			buf_add(out, hunks + 1, 2);
		if (*hunks == ' ' || *hunks == '-') {
			assert_memory_equal(old->data + at, hunks + 1, 2);
			at += 2;
		}
	}
	buf_puts(out, buf_text(old) + at);
}

static void no_change_is_left_out(UNUSED void **state)
{
	unsigned seed = 1;

	for (int round = 0; round < 300; round++) {
		AUTO_BUF struct buf old = { 0 }, now = { 0 }, hunks = { 0 }, made = { 0 };

		for (int i = round ? round % 60 : 9000; i > 0; i--) {
			int letter = 'a' + rand_r(&seed) % 3, edit = rand_r(&seed) % 8;

			if (edit != 0)
				buf_printf(&old, "%c\n", letter);
			if (edit != 1)
				buf_printf(&now, "%c\n", letter);
		}
		assert_true(line_diff(&old, &now, &hunks));
		apply(&old, buf_text(&hunks), &made);
		assert_string_equal(buf_text(&made), buf_text(&now));
	}
}

static void a_huge_text_is_refused(UNUSED void **state)
{
	AUTO_BUF struct buf huge = { 0 }, out = { 0 };

	for (int i = 0; i < 200000; i++)
		buf_putc(&huge, '\n');
	assert_false(line_diff(&(struct buf){ 0 }, &huge, &out));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hunks_are_as_diff_gives_them),
		cmocka_unit_test(no_change_is_left_out),
		cmocka_unit_test(a_huge_text_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
