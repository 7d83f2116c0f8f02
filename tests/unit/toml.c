#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/toml.h"

static const char document[] =
	"# note\r\nn = 1 # one\nwhen = 2026-01-05\n"
	"[a.\"b.c\"]\ns = 'C:\\x'\nt = \"\\u00e9\\n\"\nm = \"\"\"\nx\\\n  y\"\"\"\n"
	"list = [\n 1, # first\n [true],\n]\ninline = { k.l = \"\" }\n"
	"[[many]]\ni = 1\n[[many]]\ni = 2\n";

static void a_document_becomes_json(UNUSED void **state)
{
	struct err e;
	AUTO_JSON json_t *read = toml_parse(document, &e);
	AUTO_FREE char *text = json_dumps(read, JSON_COMPACT);

	assert_string_equal(text,
			    "{\"n\":1,\"when\":\"2026-01-05\",\"a\":{\"b.c\":{\"s\":\"C:\\\\x\","
			    "\"t\":\"\xc3\xa9\\n\",\"m\":\"xy\",\"list\":[1,[true]],"
			    "\"inline\":{\"k\":{\"l\":\"\"}}}},\"many\":[{\"i\":1},{\"i\":2}]}");
}

static void what_is_written_reads_back(UNUSED void **state)
{
	struct err e;
	AUTO_JSON json_t *first = toml_parse(document, &e);
	AUTO_BUF struct buf line = { 0 };

	buf_puts(&line, "all = ");
	toml_put(&line, first);

	AUTO_JSON json_t *second = toml_parse(line.data, &e);

	assert_null(strchr(line.data, '\n'));
	assert_true(json_equal(first, json_object_get(second, "all")));
}

static void faults_have_their_line(UNUSED void **state)
{
	static const char *const cases[] = {
		"\na = \"open",    "\n[a",  "a = 1\n[a]",
		"\na = [1 \"x\"]", "\n= 1", "\na = [[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[["
	};
	struct err e;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_null(toml_parse(cases[i], &e));
		assert_string_equal(e.text, "line 2 is not valid TOML");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_document_becomes_json),
		cmocka_unit_test(what_is_written_reads_back),
		cmocka_unit_test(faults_have_their_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
