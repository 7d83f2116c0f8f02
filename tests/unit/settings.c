#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/config/settings.h"

static const struct setting_spec keys[] = {
	{ "run.dir", "C", "DIR", "", SETTING_PATH, .option_only = true },
	{ "run.quiet", "quiet", NULL, "", .type = SETTING_BOOL },
	{ "run.mode", "mode", "hold|deny", "", .fallback = "hold" },
	{ "run.memory", "memory", "SIZE", "", .type = SETTING_SIZE },
	{ "run.wait", "wait", "TIME", "", SETTING_TIME, .fallback = "2s" },
	{ "net.allow", "allow", "RULE", "", .many = true },
	{ "net.file", NULL, "PATH", "", .type = SETTING_PATH },
	{ "secret.*.header", NULL, "NAME", "", .fallback = "Authorization" },
	{ 0 },
};

static int set_up(void **state)
{
	*state = settings_new((const struct setting_spec *[]){ keys, NULL });
	return 0;
}

static int tear_down(void **state)
{
	settings_free(*state);
	return 0;
}

static int add_text(struct settings *s, const char *text, enum setting_source source, struct err *e)
{
	AUTO_BUF struct buf bytes = { 0 };

	buf_puts(&bytes, text);
	return settings_add_file(s, "f", &bytes, source, "/base", e);
}

static int parse(struct settings *s, const char *line, struct err *e)
{
	AUTO_STRV struct strv words = { 0 };

	strv_split(&words, line, " ");
	return settings_parse_options(s, words.items, e);
}

static void options_end_at_the_command(void **state)
{
	struct err e;

	assert_int_equal(parse(*state, "--quiet -C/a --mode=DENY --memory 1k cmd --wait 1", &e), 5);
	assert_true(settings_bool(*state, "run.quiet"));
	assert_string_equal(settings_text(*state, "run.dir"), "/a");
	assert_string_equal(settings_text(*state, "run.mode"), "deny");
	assert_int_equal(settings_number(*state, "run.memory"), 1024);
	assert_int_equal(settings_number(*state, "run.wait"), 2000);
	assert_int_equal(parse(*state, "--quiet=no -- --mode", &e), 2);
	assert_false(settings_bool(*state, "run.quiet"));
}

static void wrong_options_say_what_was_meant(void **state)
{
	static const char *const cases[][2] = {
		{ "--alow x", "unknown option --alow; did you mean --allow?" },
		{ "--allo x", "unknown option --allo; did you mean --allow?" },
		{ "-C", "-C: needs a value (DIR)" },
		{ "-quiet", "unknown option -quiet; did you mean --quiet?" },
		{ "--allow", "--allow: needs a value (RULE)" },
		{ "--allow -- cmd", "--allow: needs a value (RULE)" },
		{ "--mode dney", "--mode: 'dney' is not one of hold, deny; did you mean deny?" },
	};
	struct err e;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(parse(*state, cases[i][0], &e), -1);
		assert_string_equal(e.text, cases[i][1]);
	}
}

static void the_strongest_source_wins_whatever_the_order(void **state)
{
	AUTO_BUF struct buf all = { 0 };
	struct err e;

	assert_int_equal(parse(*state, "--wait 1s --allow option", &e), 4);
	assert_int_equal(add_text(*state, "[run]wait=3s\n[net]allow=user", FROM_USER, &e), 0);
	assert_int_equal(add_text(*state, "[net]allow=a\nallow=b", FROM_PROFILE, &e), 0);
	assert_int_equal(settings_number(*state, "run.wait"), 1000);
	for (const struct setting *it = NULL; (it = settings_next(*state, "net.allow", it));)
		buf_printf(&all, "%s@%s ", it->value, it->origin);
	assert_string_equal(buf_text(&all), "a@f:1 b@f:2 user@f:2 option@--allow ");
}

static void subsections_keep_their_case_and_dots(void **state)
{
	struct err e;

	assert_int_equal(add_text(*state, "[Secret \"My.key\"]\nHEADER = x", FROM_USER, &e), 0);
	assert_string_equal(settings_next(*state, "secret.*.header", NULL)->subsection, "My.key");
	assert_string_equal(settings_text(*state, "secret.My.key.header"), "x");
	assert_string_equal(settings_text(*state, "secret.other.header"), "Authorization");
}

static void paths_become_absolute(void **state)
{
	struct err e;

	setenv("HOME", "/home/someone", 1);
	assert_int_equal(add_text(*state, "[net]file = a/b", FROM_USER, &e), 0);
	assert_string_equal(settings_text(*state, "net.file"), "/base/a/b");
	assert_int_equal(add_text(*state, "[net]file = ~/c", FROM_USER, &e), 0);
	assert_string_equal(settings_text(*state, "net.file"), "/home/someone/c");
}

static void wrong_keys_say_where_and_what_was_meant(void **state)
{
	static const char *const cases[][2] = {
		{ "[net]\nalow = x", "f:2: unknown key net.alow; did you mean net.allow?" },
		{ "allow = x", "f:1: unknown key allow; did you mean net.allow?" },
		{ "[secret \"k\"]heder=x",
		  "f:1: unknown key secret.k.heder; did you mean secret.k.header?" },
		{ "[net]\n\nallow", "f:3: net.allow: needs a value (RULE)" },
		{ "[run]dir = /", "f:1: run.dir can be given only as an option" },
	};
	struct err e;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(add_text(*state, cases[i][0], FROM_USER, &e), -1);
		assert_string_equal(e.text, cases[i][1]);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(options_end_at_the_command),
		TEST(wrong_options_say_what_was_meant),
		TEST(the_strongest_source_wins_whatever_the_order),
		TEST(subsections_keep_their_case_and_dots),
		TEST(paths_become_absolute),
		TEST(wrong_keys_say_where_and_what_was_meant),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
