#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/cells/frame.h"
#include "session/screen/extract.h"

static void drop(struct emulator **em)
{
	emulator_free(*em);
}
#define AUTO_EMULATOR __attribute__((cleanup(drop))) struct emulator *

static void feed(struct emulator *em, const char *text)
{
	emulator_feed(em, text, strlen(text));
}

static struct emulator *fed(int rows, int cols, const char *text)
{
	struct emulator *em = emulator_new(rows, cols, 1000);

	feed(em, text);
	return em;
}

static void feed_lines(struct emulator *em, int count)
{
	for (int i = 1; i <= count; i++) {
		AUTO_FREE char *line = xasprintf("%d\r\n", i);

		feed(em, line);
	}
}

static void add_row(const struct emulator *em, int64_t row, struct buf *out)
{
	extract_text(em, (struct position){ row, 0 }, (struct position){ row, em->cols }, out);
}

/* The screen's rows, joined by bars. */
static void assert_screen(const struct emulator *em, const char *expected)
{
	AUTO_BUF struct buf text = { 0 };

	for (int row = 0; row < em->rows; row++) {
		buf_puts(&text, row ? "|" : "");
		add_row(em, scrollback_end(&em->history) + row, &text);
	}
	assert_string_equal(buf_text(&text), expected);
}

static char *everything(const struct emulator *em)
{
	struct buf text = { 0 };

	extract_text(em, (struct position){ 0, 0 }, (struct position){ INT64_MAX, 0 }, &text);
	while (text.len && text.data[text.len - 1] == '\n')
		buf_resize(&text, text.len - 1);
	return buf_take(&text);
}

static const struct cell *cell_at(const struct emulator *em, int row, int col)
{
	return &em->buffer->grid.at[row]->cells[col];
}

static void output_gives_the_same_screen_however_it_is_cut(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "abcdefgh", "abcdef|gh|" },
		{ "abcdef\r\ng", "abcdef|g|" },
		{ "abcdef\033[mg", "abcdef|g|" },
		{ "\033[?7labcdefgh", "abcdeh||" },
		{ "abcd\033[2G\033[2P", "ad||" },
		{ "abcd\033[2G\033[2@", "a  bcd||" },
		{ "ab\r\033[4h日", "日ab||" },
		{ "a\r\nb\r\nc\033[2H\033[L", "a||b" },
		{ "a\r\nb\r\nc\033[H\033M", "|a|b" },
		{ "\033[2;3r\033[3H\033[9Ax", "|x|" },
		{ "\033[2;3r\033[?6h\033[Hx", "|x|" },
		{ "a\033[3b", "aaaa||" },
		{ "\033(0lqk\033(Bq", "┌─┐q||" },
		{ "\033(0\0337\033(B\0338q", "─||" },
		{ "a\033[?1049hb\033[?1049lc", "ac||" },
		{ "a\033[?25;1049h", "||" },
		{ "abc\033[2\bCx", "abc x||" },
		{ "a\033_hidden\033\\b\033]0;title\ac", "abc||" },
		{ "a\xff\xc3(\xc2\x9b", "a\ufffd\ufffd(||" },
		{ "a\u202eb", "ab||" },
		{ "abcde日", "abcde|日|" },
		{ "日本\033[2Gx", " x本||" },
		{ "abcdee\u0301", "abcdee\u0301||" },
		{ "abcde⚠️x", "abcde|⚠️x|" },
		{ "abcd👩‍💻x", "abcd👩‍💻|x|" },
		{ "abcd🇯🇵x", "abcd🇯🇵|x|" },
		{ "abcd👍🏽x", "abcd👍🏽|x|" },
		{ "abcde⏺x", "abcde⏺|x|" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		AUTO_EMULATOR whole = fed(3, 6, cases[i][0]);
		AUTO_EMULATOR bytewise = fed(3, 6, "");

		for (const char *c = cases[i][0]; *c; c++)
			emulator_feed(bytewise, c, 1);
		assert_screen(whole, cases[i][1]);
		assert_screen(bytewise, cases[i][1]);
	}
}

static void styles_that_libvterm_lacks_are_kept(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(2, 9,
			       "\033[2;38;2;1;2;3ma\033[0;4:3;58:2::4:5:6;48:5:200mb"
			       "\033]8;;https://x.test/\a\033[mc\033]8;;\ad"
			       "\033]8;;file:///etc/passwd\ae\033[44m\033[K");

	assert_int_equal(cell_at(em, 0, 0)->style.attrs, STYLE_FAINT);
	assert_int_equal(cell_at(em, 0, 0)->style.fg, COLOUR_RGB(0x010203));
	assert_int_equal(cell_at(em, 0, 1)->style.attrs, 3 * STYLE_UNDERLINE);
	assert_int_equal(cell_at(em, 0, 1)->style.line, COLOUR_RGB(0x040506));
	assert_int_equal(cell_at(em, 0, 1)->style.bg, COLOUR_INDEX(200));
	assert_string_equal(symbols_uri(&em->symbols, cell_at(em, 0, 2)->style.link),
			    "https://x.test/");
	assert_int_equal(cell_at(em, 0, 3)->style.link, 0);
	assert_int_equal(cell_at(em, 0, 4)->style.link, 0);
	assert_int_equal(cell_at(em, 0, 8)->style.bg, COLOUR_INDEX(4));
}

static void every_query_is_answered_and_no_answer_is_a_query(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "\033[2;3H\033[6n", "\033[2;3R" },
		{ "\033[5n", "\033[0n" },
		{ "\033[c", "\033[?62;22c" },
		{ "\033[>c", "\033[>1;10;0c" },
		{ "\033[>q", "\033P>|bellglass " BELLGLASS_VERSION "\033\\" },
		{ "\033[?u", "\033[?0u" },
		{ "\033[>7u\033[>1u\033[<u\033[?u", "\033[?5u" },
		{ "\033[>1u\033[?1049h\033[?u", "\033[?0u" },
		{ "\033[?2026$p", "\033[?2026;2$y" },
		{ "\033[?2004h\033[?2004$p", "\033[?2004;1$y" },
		{ "\033[?12345$p", "\033[?12345;0$y" },
		{ "\033]11;?\a", "\033]11;rgb:0000/0000/0000\a" },
		{ "\033]4;1;?\033\\", "\033]4;1;rgb:cdcd/0000/0000\033\\" },
		{ "\033[?996n", "\033[?997;1n" },
		{ "\033[18t", "\033[8;5;10t" },
		{ "\033[1;31m\033P$qm\033\\", "\033P1$r0;1;31m\033\\" },
		{ "\033P$q; rm -rf ~\033\\", "\033P0$r\033\\" },
		{ "\033P+q436f\033\\", "\033P1+r436F=323536\033\\" },
		{ "\033]2;rm -rf ~\a\033[21t", "\033]l\033\\" },
		{ "\033]52;c;?\a", "" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		AUTO_EMULATOR em = fed(5, 10, cases[i][0]);
		AUTO_EMULATOR echo = fed(5, 10, cases[i][1]);

		assert_string_equal(buf_text(&em->replies), cases[i][1]);
		assert_int_equal(echo->replies.len, 0);
	}
}

static void lines_leaving_a_region_at_the_top_are_kept(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(24, 20, "\033[1;10r\033[10;1H");
	AUTO_BUF struct buf oldest = { 0 };

	feed_lines(em, 200);
	assert_int_equal(em->history.count, 200);
	add_row(em, 9, &oldest);
	assert_string_equal(oldest.data, "1");
	feed(em, "\033[H\033[3M\033[?1049h");
	feed_lines(em, 50);
	assert_int_equal(em->history.count, 200);
	feed(em, "\033[3J");
	assert_int_equal(em->history.count, 0);
}

static void the_scrollback_is_bounded_in_lines_and_bytes(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(4, 80, "");

	feed_lines(em, 5000);
	assert_int_equal(em->history.count, 1000);
	for (int i = 0; i < 100000; i++)
		feed(em, "\033[31mx\033[32my");
	assert_in_range(em->history.bytes, 1 << 19, 1 << 20);
}

static void text_survives_resizes(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(6, 30, "");

	for (int i = 0; i < 40; i++)
		feed(em,
		     i % 2 ? "short\r\n"
			   : "a long line, 日本語 and 👩‍💻 in it, that wraps round\r\n");
	feed(em, "$ ");

	AUTO_FREE char *before = everything(em);
	static const int sizes[][2] = { { 3, 21 }, { 50, 200 }, { 2, 2 }, { 9, 15 }, { 6, 30 } };

	for (size_t i = 0; i < COUNT(sizes); i++) {
		emulator_resize(em, sizes[i][0], sizes[i][1]);

		AUTO_FREE char *after = everything(em);

		assert_string_equal(after, before);
	}
	assert_int_equal(emulator_cursor(em).col, 2);
}

static void a_resize_keeps_the_cursor_with_its_text(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(3, 8, "abcdef");

	emulator_resize(em, 3, 3);
	feed(em, "g");
	assert_screen(em, "abc|def|g");
	feed(em, "\033[?1049hx");
	emulator_resize(em, 3, 9);
	feed(em, "\033[?1049lh");
	assert_screen(em, "abcdefgh||");
}

static void search_finds_text_across_rows_and_goes_round(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(2, 6, "one\r\nxxxxNeedle\r\ntwo\r\nneedle\r\n");
	struct position at = { 5, 0 }, end;

	assert_true(extract_search(em, "needle", true, &at, &end));
	assert_int_equal(at.row, 4);
	assert_true(extract_search(em, "needle", true, &at, &end));
	assert_true(at.row == 1 && at.col == 4 && end.row == 2 && end.col == 3);
	assert_true(extract_search(em, "Needle", false, &at, &end));
	assert_int_equal(at.row, 1);
	assert_false(extract_search(em, "onex", false, &at, &end));
}

static void too_many_parameters_crash_nothing(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(2, 9, "");

	for (int count = 1; count < 200; count++) {
		for (const char *final = "mHrhJb"; *final; final++) {
			feed(em, "\033[");
			for (int i = 0; i < count; i++)
				feed(em, count % 2 ? "1;" : "99999999999999999999:");
			emulator_feed(em, final, 1);
		}
	}
	feed(em, "\033c\033[0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;0;1malive");
	assert_screen(em, "alive|");
	assert_int_equal(cell_at(em, 0, 0)->style.attrs, STYLE_BOLD);
}

static int roll(uint32_t *seed, int sides)
{
	*seed = *seed * 1664525 + 1013904223;
	return (int)(*seed >> 8) % sides;
}

/* The mixture that corrupts the heap of a libvterm that is resized. */
static void random_resizes_among_output_crash_nothing(UNUSED void **state)
{
	static const char *const pieces[] = {
		"plain text ", "日本語",      "\033[5;20r",      "\r\n",    "\033[99;99H",
		"\0337",       "\0338",       "\033[?6h",        "\033[9L", "\033[9@",
		"\033[9P",     "\033[?1049h", "\033[?1049l",     "⚠️",  "\033[4h",
		"\033M",       "\033[9b",     "\033[41m\033[1J", "\t",      "e\u0301",
	};
	AUTO_EMULATOR em = fed(24, 80, "");
	uint32_t seed = 7;

	for (int i = 0; i < 2000; i++) {
		emulator_resize(em, 1 + roll(&seed, i % 2 ? 3 : 40),
				1 + roll(&seed, i % 3 ? 3 : 90));
		for (int n = 0; n < 8; n++)
			feed(em, pieces[roll(&seed, COUNT(pieces))]);
	}
	emulator_resize(em, 2, 9);
	feed(em, "\033calive");
	assert_screen(em, "alive|");
}

static void a_new_emulator_can_take_over_the_input_modes(UNUSED void **state)
{
	AUTO_EMULATOR old = fed(2, 9, "\033[?1049;1;1002;1006;2004h\033[>1u\033[>4;2m");
	AUTO_BUF struct buf modes = { 0 };

	emulator_describe_modes(old, &modes);

	AUTO_EMULATOR new = fed(2, 9, modes.data);

	assert_int_equal(new->modes.on, old->modes.on);
	assert_int_equal(new->modes.kitty, 1);
	assert_int_equal(new->modes.other_keys, 2);
}

static void a_frame_carries_clusters_and_links(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(2, 9, "old\r\n\r\n\033]8;;https://x.test/\a👩‍💻");
	AUTO_FREE struct shared_frame *shared = xcalloc(1, sizeof *shared);
	struct frame f = { 0 };

	emulator_write_frame(em, -1, shared);
	frame_read(&f, shared);
	assert_int_equal(cell_cluster(f.clusters, f.cells[9].glyph).count, 3);
	assert_string_equal(f.links[f.cells[9].style.link - 1], "https://x.test/");
	emulator_write_frame(em, 0, shared);
	frame_read(&f, shared);
	assert_int_equal(f.cells[0].glyph, 'o');
	frame_free(&f);
}

static void a_frame_says_which_rows_changed(UNUSED void **state)
{
	AUTO_EMULATOR em = fed(3, 20, "stays\r\ngets shorter\r\ngoes");
	AUTO_FREE struct shared_frame *shared = xcalloc(1, sizeof *shared);
	const char *edits = "\033[2K\033[2;5H\033[K";
	struct frame f = { 0 };

	emulator_write_frame(em, -1, shared);
	frame_read(&f, shared);
	emulator_feed(em, edits, strlen(edits));
	emulator_write_frame(em, -1, shared);
	frame_read(&f, shared);
	assert_true(f.rows[0].changed == 1 && f.rows[1].changed == 2 && f.rows[2].changed == 2);
	assert_true(f.cells[0].glyph == 's' && f.cells[23].glyph == 's');
	assert_true(!f.cells[25].glyph && !f.cells[40].glyph);
	frame_free(&f);
}

static void an_address_that_wraps_becomes_a_link(UNUSED void **state)
{
	AUTO_EMULATOR em =
		fed(7, 10,
		    "(https://x.test/long). \r\nfile://not.linked\r\nhttp://cut.off/by/the/frame");
	AUTO_FREE struct shared_frame *shared = xcalloc(1, sizeof *shared);
	struct frame f = { 0 };

	emulator_write_frame(em, 0, shared);
	frame_read(&f, shared);
	assert_int_equal(f.head.links, 1);
	assert_string_equal(f.links[0], "https://x.test/long");
	assert_true(!f.cells[0].style.link && f.cells[1].style.link && f.cells[19].style.link);
	assert_false(f.cells[20].style.link);
	frame_free(&f);
}

static void a_forged_frame_gets_no_control_through(UNUSED void **state)
{
	AUTO_FREE struct shared_frame *shared = xcalloc(1, sizeof *shared);
	struct frame f = { 0 };

	shared->head = (struct frame_head){
		.rows = -5, .cols = 5, .cursor_col = 99, .top = -7, .clusters = 1, .links = 1
	};
	shared->cells[0].glyph = ESC;
	shared->cells[1].glyph = CELL_CLUSTER | 77;
	shared->cells[2].glyph = CELL_CLUSTER;
	shared->cells[3] = (struct cell){ 0x9b, { .link = 1 } };
	shared->cells[4].glyph = CELL_WIDE | 0x65e5;
	shared->clusters[0] = (struct cluster){ 999, { 'a', 'b', 'c' } };
	(void)snprintf(shared->links[0], LINK_MAX_SIZE, "https://x\033]52;c;");
	frame_read(&f, shared);
	assert_true(f.head.rows == 1 && f.head.cursor_col == 4 && f.head.top == 0);
	assert_int_equal(f.cells[0].glyph, REPLACEMENT);
	assert_int_equal(f.cells[1].glyph, REPLACEMENT);
	assert_int_equal(cell_cluster(f.clusters, f.cells[2].glyph).count, 1);
	assert_int_equal(f.cells[3].glyph, REPLACEMENT);
	assert_int_equal(f.cells[3].style.link, 0);
	assert_false(f.cells[4].glyph & CELL_WIDE);
	frame_free(&f);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(output_gives_the_same_screen_however_it_is_cut),
		cmocka_unit_test(styles_that_libvterm_lacks_are_kept),
		cmocka_unit_test(every_query_is_answered_and_no_answer_is_a_query),
		cmocka_unit_test(lines_leaving_a_region_at_the_top_are_kept),
		cmocka_unit_test(the_scrollback_is_bounded_in_lines_and_bytes),
		cmocka_unit_test(text_survives_resizes),
		cmocka_unit_test(a_resize_keeps_the_cursor_with_its_text),
		cmocka_unit_test(search_finds_text_across_rows_and_goes_round),
		cmocka_unit_test(too_many_parameters_crash_nothing),
		cmocka_unit_test(random_resizes_among_output_crash_nothing),
		cmocka_unit_test(a_new_emulator_can_take_over_the_input_modes),
		cmocka_unit_test(a_frame_carries_clusters_and_links),
		cmocka_unit_test(a_frame_says_which_rows_changed),
		cmocka_unit_test(an_address_that_wraps_becomes_a_link),
		cmocka_unit_test(a_forged_frame_gets_no_control_through),
	};

	(void)setlocale(LC_CTYPE, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
