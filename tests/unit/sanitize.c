#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/mem.h"
#include "tui/term/sanitize.h"

static void assert_filtered(enum sanitize_level level, const char *input, const char *expected)
{
	for (int whole = 0; whole < 2; whole++) {
		size_t step = whole ? strlen(input) : 1;
		struct sanitizer *z = sanitize_new(level);
		AUTO_BUF struct buf out = { 0 };

		for (size_t at = 0; input[at]; at += step)
			sanitize_feed(z, input + at, step, &out);
		sanitize_finish(z, &out);
		sanitize_free(z);
		assert_string_equal(buf_text(&out), expected);
	}
}

static void text_and_colour_pass(UNUSED void **state)
{
	assert_filtered(SANITIZE_TEXT, "a\tb 日本 👩‍💻\r\n",
			"a\tb 日本 👩‍💻\r\n");
	assert_filtered(SANITIZE_TEXT, "\033[1;31mred\033[m\r\033[K",
			"\033[0;1;31mred\033[0m\r\033[K");
}

static void nothing_that_asks_or_reaches_out_passes(UNUSED void **state)
{
	static const char *const hostile[] = {
		"a\033[6nb",
		"a\033[cb",
		"a\033Zb",
		"a\005b",
		"a\033]52;c;aGk=\ab",
		"a\033]0;title\033\\b",
		"a\033[21tb",
		"a\033P$qm\033\\b",
		"a\033_Gq\033\\b",
		"a\033[?1004hb",
		"a\033[>1ub",
		"a\033[?ub",
		"a\033[3Jb",
		"a\033cb",
		"a\033[5ib",
		"a\302\233b",
		"a\033Ptmux;\033\033]52;c;aGk=\a\033\\b",
		"a\033[?2004$pb",
	};

	for (size_t i = 0; i < COUNT(hostile); i++) {
		assert_filtered(SANITIZE_TEXT, hostile[i], "ab");
		assert_filtered(SANITIZE_SCREEN, hostile[i], "ab");
	}
	assert_filtered(SANITIZE_TEXT,
			"a\x9b"
			"6n\u202e",
			"a\ufffd6n\ufffd");
}

static void text_cannot_hide_other_lines(UNUSED void **state)
{
	assert_filtered(SANITIZE_TEXT, "\033[2A\033[2J\033Mx", "x");
	assert_filtered(SANITIZE_TEXT, "\033]open\nnext", "\nnext");
	assert_filtered(SANITIZE_TEXT, "\033[8mx", "\033[0mx");
}

static void a_full_screen_program_can_move_and_erase(UNUSED void **state)
{
	assert_filtered(SANITIZE_SCREEN, "\033[2;3H\033[2J\033Mx", "\033[2;3H\033[2J\033Mx");
}

static void what_is_left_set_is_undone(UNUSED void **state)
{
	assert_filtered(SANITIZE_TEXT, "\033[31mx", "\033[0;31mx\033[0m");
	assert_filtered(SANITIZE_SCREEN, "\033[?25l\033[?1000;2004h\033[?2004l",
			"\033[?25l\033[?1000h\033[?2004h\033[?2004l\033[?25h\033[?1000l");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(text_and_colour_pass),
		cmocka_unit_test(nothing_that_asks_or_reaches_out_passes),
		cmocka_unit_test(text_cannot_hide_other_lines),
		cmocka_unit_test(a_full_screen_program_can_move_and_erase),
		cmocka_unit_test(what_is_left_set_is_undone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
