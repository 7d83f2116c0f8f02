#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/gitconfig.h"
#include "base/mem.h"

static int collect(void *arg, const struct gitconfig_entry *entry, UNUSED struct err *e)
{
	buf_printf(arg, "%u %s=%s|", entry->line, entry->key,
		   entry->value ? entry->value : "(none)");
	return 0;
}

static void expect_bytes(const char *bytes, size_t size, const char *wanted)
{
	AUTO_BUF struct buf seen = { 0 };
	struct err e = { 0 };

	if (gitconfig_parse("f", bytes, size, collect, &seen, &e) < 0)
		fail_msg("%s", e.text);
	assert_string_equal(buf_text(&seen), wanted);
}

static void expect(const char *text, const char *wanted)
{
	expect_bytes(text, strlen(text), wanted);
}

static void expect_error(const char *text, const char *wanted)
{
	AUTO_BUF struct buf seen = { 0 };
	struct err e = { 0 };

	assert_int_equal(gitconfig_parse("f", text, strlen(text), collect, &seen, &e), -1);
	if (!strstr(e.text, wanted))
		fail_msg("'%s' lacks '%s'", e.text, wanted);
}

static void entries_come_in_order_with_their_lines(UNUSED void **state)
{
	expect("# note\n[a]\n\tx = 1\n\n[b \"Sub.x\"]\ny\n[a] x = 2 ; why\n",
	       "3 a.x=1|6 b.Sub.x.y=(none)|7 a.x=2|");
}

static void continued_values_are_left_whole(UNUSED void **state)
{
	expect("[a]\nx = one \\\ntwo\ny = \"#;\\\\\" # not continued \\\nz = 3",
	       "2 a.x=one two|4 a.y=#;\\|5 a.z=3|");
}

static void files_as_people_save_them_read_the_same(UNUSED void **state)
{
	expect("\xef\xbb\xbf[a]\r\nx = v\r\n", "2 a.x=v|");
	expect("[a]\rx = v\r", "2 a.x=v|");
	expect("  [ A ]  \n \t X\t=  v  \n\n\n", "2 a.x=v|");
	expect("[ a  \"B\" ]\nx ; why\ny = 1 \\  \n2\n\f\n", "2 a.B.x=(none)|3 a.B.y=1 2|");
	expect("[a]\n\u00a0x\u00a0=\u00a0v\u00a0w\u00a0\ny = \"\u00a0\"\n",
	       "2 a.x=v\u00a0w|3 a.y=\u00a0|");
	expect("", "");
}

static void another_encoding_is_refused_with_the_fix(UNUSED void **state)
{
	static const char utf16[] = "\xff\xfe[\0a\0]\0\r\0\n\0x\0=\0v\0";
	struct err e;

	assert_int_equal(gitconfig_parse("f", utf16, sizeof utf16 - 1, collect, NULL, &e), -1);
	assert_non_null(strstr(e.text, "iconv -f UTF-16"));
}

static void errors_name_the_file_and_line(UNUSED void **state)
{
	expect_error("[a]\nx = 1\n[b\n", "f:3: missing ']'");
	expect_error("[a]\n\nx: 1\n", "f:3: invalid configuration key");
	expect_error("[a]\n--x = 1\n", "f:2: expected");
	expect_error("[a]\nx = C:\\dir\n", "f:2: unknown escape \\d");
	expect_error("[a]\nx = \"open\ny = 1\n", "f:2: a quote is not closed");
}

static void includes_are_refused(UNUSED void **state)
{
	expect_error("[include]\npath = other\n", "f:2: includes are not followed");
	expect_error("[a][Include] path = other\n", "f:1: includes are not followed");
	expect_error("[includeIf \"gitdir:/\"]\npath = other\n", "f:2: includes");
}

static void a_newer_version_is_refused_before_anything_else(UNUSED void **state)
{
	expect("[bellglass]\nversion = 1\n[a]\nx = 1", "4 a.x=1|");
	expect_error("[include]\npath = x\n[bellglass]\nversion = 2\n", "f:4: version 2 is newer");
}

static void size_is_capped(UNUSED void **state)
{
	AUTO_FREE char *text = xcalloc(GITCONFIG_SIZE_MAX + 2, 1);

	memset(text, '\n', GITCONFIG_SIZE_MAX);
	expect(text, "");
	text[GITCONFIG_SIZE_MAX] = '\n';
	expect_error(text, "larger than 256 KiB");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(entries_come_in_order_with_their_lines),
		cmocka_unit_test(continued_values_are_left_whole),
		cmocka_unit_test(files_as_people_save_them_read_the_same),
		cmocka_unit_test(another_encoding_is_refused_with_the_fix),
		cmocka_unit_test(errors_name_the_file_and_line),
		cmocka_unit_test(includes_are_refused),
		cmocka_unit_test(a_newer_version_is_refused_before_anything_else),
		cmocka_unit_test(size_is_capped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
