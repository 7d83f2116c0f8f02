#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/toml_text.h"

static char *mask_one(void *seen, const struct strv *path, bool in_array, const char *text)
{
	buf_printf(seen, "<%s%s %s>", path->items[path->count - 1], in_array ? "[]" : "", text);
	return strcmp(text, "key") == 0 ? xstrdup("\"\n") : NULL;
}

static void list(void *seen, const struct toml_statement *s)
{
	toml_put_key(seen, s->path, 0);
	buf_printf(seen, " %zu%s %s\n", s->depth, s->inner ? "i" : "", s->value);
}

static void values_keep_their_bytes_but_for_a_masked_string(UNUSED void **state)
{
	AUTO_BUF struct buf seen = { 0 };
	struct err e;

	assert_int_equal(
		toml_visit("\xef\xbb\xbf# note\r\nn = 20_000\r\nwhen = 2026-01-05 07:32:00Z\n"
			   "[a.\"b.c\"]\ns = 'C:\\x' # [no]\nm = \"\"\"\n[x\\\n  \\u00e9\"\"\"\n"
			   "list = [\n 0x1f, # first\n ['key'],\n]\ninline = { k.l = "
			   "+inf}\n[[many]]\n",
			   &(struct toml_visitor){ mask_one, list }, &seen, &e),
		0);
	assert_string_equal(
		seen.data,
		"n 0 20_000\nwhen 0 2026-01-05 07:32:00Z\na.\"b.c\" 0 [\n"
		"<s C:\\x>a.\"b.c\".s 2 'C:\\x'\n"
		"<m [x\xc3\xa9>a.\"b.c\".m 2 \"\"\"\n[x\\\n  \\u00e9\"\"\"\n"
		"<list[] key>a.\"b.c\".list 2 [0x1f, [\"\\\"\\n\"]]\n"
		"a.\"b.c\".inline.k.l 3i +inf\na.\"b.c\".inline 2 {k.l =+inf}\nmany 0 [[\n");
}

static void faults_have_their_line(UNUSED void **state)
{
	static const char *const cases[] = {
		"\na = \"open",    "\n[a",  "\n[a] b",
		"\na = [1 \"x\"]", "\n= 1", "\na = [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[["
	};
	struct err e;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(toml_visit(cases[i], &(struct toml_visitor){ 0 }, NULL, &e), -1);
		assert_string_equal(e.text, "line 2 is not valid TOML");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_keep_their_bytes_but_for_a_masked_string),
		cmocka_unit_test(faults_have_their_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
