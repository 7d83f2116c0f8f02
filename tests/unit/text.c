#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/js.h"
#include "base/mem.h"
#include "base/reader.h"
#include "base/text.h"
#include "base/units.h"

static void assert_escapes(const char *text, const char *expected)
{
	AUTO_FREE char *shown = text_escaped(text);

	assert_string_equal(shown, expected);
}

static void controls_and_reordering_marks_are_escaped(UNUSED void **state)
{
	assert_escapes("a\033[2J\n\x7f", "a\\x1b[2J\\n\\x7f");
	assert_escapes("\xc2\x9b", "\\u009b");
	assert_escapes("\xe2\x80\xae"
		       "gpj.sh"
		       "\xe2\x80\xac",
		       "\\u202egpj.sh\\u202c");
	assert_escapes("\xc0\xaf \xed\xa0\x80 \xe2\x82", "\\xc0\\xaf \\xed\\xa0\\x80 \\xe2\\x82");
}

static void ordinary_text_is_shown_as_it_is(UNUSED void **state)
{
	assert_escapes("na\xc3\xafve \xe6\x97\xa5\xe6\x9c\xac C:\\x",
		       "na\xc3\xafve \xe6\x97\xa5\xe6\x9c\xac C:\\x");
}

static void any_bytes_survive_json(UNUSED void **state)
{
	static const char pool[] = "a\"\\\n\x7f\xc3\xa9\xf4\x8f\xb8\x81\xff\xed\xa0";
	unsigned seed = 1;

	for (int round = 0; round < 20000; round++) {
		AUTO_BUF struct buf line = { 0 };
		char bytes[9] = "";

		for (size_t i = 0; i < sizeof bytes - 1; i++)
			bytes[i] = pool[(size_t)rand_r(&seed) % (sizeof pool - 1)];
		AUTO_JSON json_t *sent = js_text(bytes);
		js_line(&line, sent);
		for (size_t i = 0; i + 1 < line.len; i++)
			assert_in_range((unsigned char)line.data[i], ' ', '~');
		AUTO_JSON json_t *received = json_loads(line.data, JSON_DECODE_ANY, NULL);
		AUTO_FREE char *back = js_bytes(received);
		assert_string_equal(back, bytes);
	}
}

static void assert_normalises(const char *bytes, size_t size)
{
	AUTO_BUF struct buf contents = { 0 };

	buf_add(&contents, bytes, size - 1);
	text_normalise(&contents);
	assert_string_equal(contents.data, "a\n\xf0\x9f\x94\x94\n");
}
#define ASSERT_NORMALISES(literal) assert_normalises(literal, sizeof(literal))

static void files_read_the_same_however_they_were_saved(UNUSED void **state)
{
	ASSERT_NORMALISES("a\n\xf0\x9f\x94\x94\n");
	ASSERT_NORMALISES("\xef\xbb\xbf"
			  "a\r\n\xf0\x9f\x94\x94\r");
}

static void a_quoted_word_stays_one_word(UNUSED void **state)
{
	AUTO_BUF struct buf line = { 0 };

	text_quote(&line, "a-b/c");
	text_quote(&line, "");
	text_quote(&line, "it's $(x)");
	assert_string_equal(line.data, "a-b/c'''it'\\''s $(x)'");
}

static const char *guess(const char *typed)
{
	static const char *const choices[] = { "attach", "log", "ls", "rollback" };
	struct text_guess g = { .typed = typed };

	for (size_t i = 0; i < COUNT(choices); i++)
		text_guess_offer(&g, choices[i]);
	return g.best;
}

static void only_a_near_word_is_suggested(UNUSED void **state)
{
	assert_string_equal(guess("atach"), "attach");
	assert_string_equal(guess("lgo"), "log");
	assert_string_equal(guess("roll"), "rollback");
	assert_null(guess("python"));
}

static void sizes_and_times_are_read_as_people_write_them(UNUSED void **state)
{
	struct err e;
	int64_t n;

	assert_int_equal(units_size(" 1.5 GiB ", &n, &e), 0);
	assert_int_equal(n, 3 << 29);
	assert_int_equal(units_size("64k", &n, &e), 0);
	assert_int_equal(n, 65536);
	assert_int_equal(units_time("1h 30m", &n, &e), 0);
	assert_int_equal(n, 5400000);
	assert_int_equal(units_time("0.25", &n, &e), 0);
	assert_int_equal(n, 250);
}

static void what_is_no_size_or_time_is_refused(UNUSED void **state)
{
	static const char *const bad[] = {
		"", "-1", "nan", "0x10", "1,5", "3 apples", "99999999999999999999"
	};
	struct err e;
	int64_t n;

	for (size_t i = 0; i < COUNT(bad); i++) {
		assert_int_equal(units_size(bad[i], &n, &e), -1);
		assert_non_null(strstr(e.text, "100M"));
		assert_int_equal(units_time(bad[i], &n, &e), -1);
		assert_int_equal(units_number(bad[i], 0, 100, &n, &e), -1);
	}
}

static void a_stamp_reads_back(UNUSED void **state)
{
	assert_string_equal(clock_stamp(1700000000042).text, "2023-11-14T22:13:20.042Z");
	assert_int_equal(clock_parse("2023-11-14T22:13:20.042Z"), 1700000000042);
	assert_int_equal(clock_parse("yesterday"), -1);
}

static void a_field_is_read_only_if_it_is_whole(UNUSED void **state)
{
	struct reader whole = { .at = (const uint8_t[]){ 0, 2, 'h', 'i' }, .left = 4 };
	struct reader cut = { .at = (const uint8_t[]){ 0, 3, 'h', 'i' }, .left = 4 };
	struct reader field = reader_field(&whole, 2, 64);

	assert_int_equal(reader_u16(&field), 'h' << 8 | 'i');
	assert_false(whole.bad || field.bad);
	assert_true(reader_field(&cut, 2, 64).bad);
	assert_null(reader_take(&cut, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(controls_and_reordering_marks_are_escaped),
		cmocka_unit_test(ordinary_text_is_shown_as_it_is),
		cmocka_unit_test(any_bytes_survive_json),
		cmocka_unit_test(files_read_the_same_however_they_were_saved),
		cmocka_unit_test(a_quoted_word_stays_one_word),
		cmocka_unit_test(only_a_near_word_is_suggested),
		cmocka_unit_test(sizes_and_times_are_read_as_people_write_them),
		cmocka_unit_test(what_is_no_size_or_time_is_refused),
		cmocka_unit_test(a_stamp_reads_back),
		cmocka_unit_test(a_field_is_read_only_if_it_is_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
