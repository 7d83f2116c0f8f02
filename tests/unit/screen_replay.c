/* A replay gives a new emulator the cells, the history, the cursor and the modes of the old. */
#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/screen/emulator.h"
#include "session/screen/extract.h"

static void expect_same(const struct emulator *a, const struct emulator *b)
{
	AUTO_BUF struct buf one = { 0 }, other = { 0 };
	struct position start = { 0, 0 }, end = { 1000, 0 };

	extract_text(a, start, end, &one);
	extract_text(b, start, end, &other);
	assert_string_equal(buf_text(&one), buf_text(&other));
	assert_int_equal(a->modes.on, b->modes.on);
	assert_int_equal(a->modes.kitty, b->modes.kitty);
	assert_int_equal(emulator_cursor(a).row, emulator_cursor(b).row);
	assert_int_equal(emulator_cursor(a).col, emulator_cursor(b).col);
	for (int row = 0; row < a->rows; row++)
		for (int col = 0; col < a->buffer->grid.at[row]->used; col++)
			assert_true(style_equal(&a->buffer->grid.at[row]->cells[col].style,
						&b->buffer->grid.at[row]->cells[col].style));
}

static void what_follows_is_drawn_alike(UNUSED void **state)
{
	static const char *const outputs[] = {
		"",
		"1\r\n2\r\n3\r\n4\r\n5\r\n\033[1;31mred\033[44m",
		"a line that wraps more than once, and scrolls off\r\nexactly 10",
		"漢字e\u0301 👩\u200d💻\r\n\033[2;3r\033[?6h\033[2;2H\033(0",
		"shell\r\n$ \033[?1049h\033[Hfull\033[?25l\033[?2004h\033[>1u\033[3;3H",
	};
	static const char more[] = "qx\r\ny\r\nz\033[?1049lw";

	for (size_t i = 0; i < COUNT(outputs); i++) {
		struct emulator *a = emulator_new(4, 10, 100), *b = emulator_new(4, 10, 100);
		AUTO_BUF struct buf replay = { 0 };

		emulator_feed(a, outputs[i], strlen(outputs[i]));
		emulator_replay(a, 1000, &replay);
		emulator_feed(b, replay.data, replay.len);
		expect_same(a, b);
		emulator_feed(a, more, strlen(more));
		emulator_feed(b, more, strlen(more));
		expect_same(a, b);
		emulator_free(a);
		emulator_free(b);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(what_follows_is_drawn_alike) };

	setlocale(LC_CTYPE, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
