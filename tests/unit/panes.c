/* The parts of the TUI that need no terminal: lines, the layout, file lists and diffs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <locale.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "tui/core/layout.h"
#include "tui/core/outcome.h"
#include "tui/panes/diff.h"
#include "tui/panes/file_list.h"
#include "tui/requests/held_write.h"
#include "tui/widgets/field.h"

/* Compares and frees. Changed words stand in brackets, and trailing spaces do not count. */
static void assert_line(struct line *l, const char *expected)
{
	AUTO_BUF struct buf text = { 0 };
	bool marked = false;

	for (size_t i = 0; i < l->count; i++) {
		enum tone tone = l->glyphs[i].tone;

		if (marked != (tone == TONE_ADDED_WORD || tone == TONE_REMOVED_WORD))
			buf_putc(&text, (marked = !marked) ? '[' : ']');
		text_encode(&text, l->glyphs[i].c);
	}
	while (text.len && text.data[text.len - 1] == ' ')
		buf_resize(&text, text.len - 1);
	assert_string_equal(buf_text(&text), expected);
	line_free(l);
}

static void a_line_holds_no_control_or_hidden_character(UNUSED void **state)
{
	struct line l = { 0 };

	line_add(&l, TONE_PLAIN, "a\x1b[2J\n\xe2\x80\xae\xff\xc2\x9b日");
	for (size_t i = 0; i < l.count; i++)
		assert_true(text_printable(l.glyphs[i].c));
	assert_int_equal(l.glyphs[l.count - 1].c, 0x65e5);
	line_free(&l);
}

static void clipping_never_overruns_with_wide_characters(UNUSED void **state)
{
	for (int width = -1; width < 12; width++) {
		for (int way = 0; way < 2; way++) {
			AUTO_LINE struct line l = { 0 };

			line_add(&l, TONE_PLAIN, "日本e\xcc\x81語ab");
			(way ? line_clip : line_clip_start)(&l, width);
			assert_in_range(l.width, MAX(MIN(width - 1, 9), 0), MAX(width, 0));
		}
	}
}

static void lines_break_at_spaces_or_else_anywhere(UNUSED void **state)
{
	struct line l = { 0 }, head = { 0 };

	line_add(&l, TONE_PLAIN, "one two threefourfive");
	line_break(&l, &head, 8);
	assert_line(&head, "one two");
	line_break(&l, &head, 8);
	assert_line(&head, "threefou");
	assert_line(&l, "rfive");
}

static void assert_tiled(const struct layout *l)
{
	int area = 0;

	assert_true(rect_inside(l->frames[l->focus]).rows > 0);
	for (enum pane p = 0; p < PANES; p++) {
		struct rect r = l->frames[p];

		if (!r.rows)
			continue;
		assert_true(rect_has(l->body, r.top, r.left));
		assert_true(rect_has(l->body, r.top + r.rows - 1, r.left + r.cols - 1));
		assert_true(rect_inside(r).rows > 0 && rect_inside(r).cols > 0);
		area += (r.rows - 1) * (r.cols - 1);
	}
	assert_int_equal(area, (l->body.rows - 1) * (l->body.cols - 1));
}

static void panes_tile_any_window_however_they_are_arranged(UNUSED void **state)
{
	struct layout l = layout_usual();
	unsigned seed = 7;

	for (int i = 0; i < 20000; i++) {
		int rows = 1 + rand_r(&seed) % 60, cols = 1 + rand_r(&seed) % 220;

		l.hidden[rand_r(&seed) % PANES] = rand_r(&seed) % 3 == 0;
		l.focus = (enum pane)(rand_r(&seed) % PANES);
		l.hidden[l.focus] = false;
		l.zoomed = rand_r(&seed) % 8 == 0;
		layout_plan(&l, rows, cols);
		assert_tiled(&l);
		layout_drag(&l, (enum divider)(rand_r(&seed) % DIVIDERS), rand_r(&seed) % rows,
			    rand_r(&seed) % cols);
	}
}

static void a_narrow_window_stacks_the_panes(UNUSED void **state)
{
	struct layout l = layout_usual();

	layout_plan(&l, 24, 80);
	assert_int_equal(l.frames[PANE_CHANGES].top, l.frames[PANE_AGENT].top);
	layout_plan(&l, 24, 60);
	assert_int_equal(l.frames[PANE_AGENT].cols, 60);
	assert_true(l.frames[PANE_EGRESS].top > l.frames[PANE_CHANGES].top);
}

static void assert_diff(bool side_by_side, int width, const char *const *expected, size_t count)
{
	struct buf text = { 0 };
	struct diff d = { 0 };

	buf_puts(&text, "@@ -9 +9 @@\n \tsame\n-f(a, b, c);\n+f(x, b, y);\n+more\n");
	diff_load(&d, NULL, &text);
	diff_arrange(&d, side_by_side, width);
	assert_int_equal(d.count, count);
	for (size_t i = 0; i < count; i++) {
		struct line l = { 0 };

		diff_render(&d, (int)i, width, &l);
		assert_line(&l, expected[i]);
	}
	diff_free(&d);
}

static void a_diff_marks_the_words_that_changed(UNUSED void **state)
{
	static const char *const unified[] = { "@@ -9 +9 @@", " 9      same", "10 -f([a], b, [c]);",
					       "10 +f([x], b, [y]);", "11 +more" };
	static const char *const paired[] = { "@@ -9 +9 @@", "     same     │      same",
					      "-f([a], b, [c]);  │ +f([x], b, [y]);",
					      "              │ +more" };

	assert_diff(false, 60, unified, COUNT(unified));
	assert_diff(true, 29, paired, COUNT(paired));
}

static void wrapping_loses_nothing_at_any_width(UNUSED void **state)
{
	static const char line[] =
		"one\ttwo 日本語 e\xcc\x81\x1b[2J\xff\xe2\x80\xae\r0123456789abcdef end";

	for (int width = 11; width < 70; width++) {
		AUTO_LINE struct line whole = { 0 };
		struct buf text = { 0 };
		struct diff d = { 0 };

		buf_printf(&text, "@@ -0,0 +1 @@\n+%s\n", line);
		diff_load(&d, NULL, &text);
		diff_arrange(&d, false, width);
		for (size_t i = 1; i < d.count; i++) {
			AUTO_LINE struct line row = { 0 };

			diff_render(&d, (int)i, width, &row);
			assert_int_equal(row.width, width);
			for (size_t j = (size_t)diff_gutter(&d) + 1; j < row.count; j++)
				if (row.glyphs[j].c != ' ')
					line_append(&whole,
						    &(struct line){ .glyphs = &row.glyphs[j],
								    .count = 1 });
		}
		assert_line(&whole,
			    "onetwo日本語e\xcc\x81\\x1b[2J\\xff\\u202e\\r0123456789abcdefend");
		diff_free(&d);
	}
}

static void comments_stand_under_their_lines_or_at_the_top(UNUSED void **state)
{
	static const char *const expected[] = { "│ lost",       "@@ -1 +1 @@", "-a",
						"│ #1 why was", "│ this?",     "+b" };
	AUTO_JSON json_t *comments =
		json_pack("[{sissssss}{siss}]", "line", 1, "side", "old", "label", "#1", "text",
			  "why was this?", "line", 9, "text", "lost");
	struct buf text = { 0 };
	struct diff d = { 0 };

	buf_puts(&text, "@@ -1 +1 @@\n-a\n+b\n");
	diff_arrange(&d, false, 14);
	diff_set_comments(&d, comments);
	diff_load(&d, NULL, &text);
	assert_int_equal(d.count, COUNT(expected));
	for (size_t i = 0; i < d.count; i++) {
		struct line l = { 0 };

		diff_render(&d, (int)i, 14, &l);
		assert_line(&l, expected[i]);
	}
	diff_free(&d);
}

static void a_tree_names_each_folder_once(UNUSED void **state)
{
	static const char *const expected[] = { "a/", "  b/", "    M c", "  A d", "D e" };
	AUTO_JSON json_t *all = json_pack("[{ssss}{ssss}{ssss}]", "path", "a/b/c", "status", "M",
					  "path", "a/d", "status", "A", "path", "e", "status", "D");
	struct file_list f = { .tree = true };

	file_list_load(&f, all, NULL);
	assert_int_equal(f.count, COUNT(expected));
	for (size_t i = 0; i < f.count; i++) {
		struct line l = { 0 };

		file_list_render(&f, (int)i, 40, &l);
		assert_line(&l, expected[i]);
	}
	file_list_free(&f);
}

static void a_field_edits_by_character_and_caps_a_paste(UNUSED void **state)
{
	AUTO_FREE char *flood = memset(xcalloc(1, 1 << 16), 'x', 1 << 16);
	struct field f = { 0 };

	field_input(&f, &(struct input){ .kind = INPUT_PASTE, .text = "a\né日", .size = 7 });
	field_input(&f, &(struct input){ .key.code = KEYCODE_LEFT });
	field_input(&f, &(struct input){ .key.code = KEYCODE_BACKSPACE });
	assert_string_equal(buf_text(&f.text), "a 日");
	field_input(&f, &(struct input){ .kind = INPUT_PASTE, .text = flood, .size = 1 << 16 });
	assert_int_equal(f.text.len, FIELD_MAX);
	buf_free(&f.text);
}

static bool brief_is_whole(const char *diff, int width)
{
	AUTO_JSON json_t *request = json_pack("{so}", "diff", js_text(diff));
	AUTO_LINE struct line l = { 0 };
	bool whole = held_write_brief(request, width, &l);

	assert_in_range(l.width, 0, width);
	return whole;
}

static void a_held_write_counts_as_shown_only_if_all_of_it_fits(UNUSED void **state)
{
	AUTO_JSON json_t *request =
		json_pack("{ss}", "diff",
			  "--- a/h\n+++ b/h\nnew mode 755\n@@ -1 +1 @@\n same\n--- x\n+++\ty");
	struct line l = { 0 };

	assert_true(held_write_brief(request, 40, &l));
	assert_line(&l, "--- x │ +++\\ty │ new mode 755");
	assert_true(brief_is_whole("@@\n+123456789\n", 10));
	assert_false(brief_is_whole("@@\n+1234567890\n", 10));
	assert_false(brief_is_whole("@@\n+123456789\n+\n", 10));
	assert_false(brief_is_whole("", 10));
	assert_false(brief_is_whole(NULL, 10));
}

static void a_held_write_loses_nothing_of_a_huge_line(UNUSED void **state)
{
	AUTO_FREE char *diff = xasprintf("@@\n+%200000s\r\n", "end");
	AUTO_JSON json_t *request = json_pack("{ss}", "diff", diff);
	struct page page = { .width = 101 };

	held_write_page(request, &page);
	assert_int_equal(page.count, 2002);
	for (size_t i = 0; i < page.count; i++)
		assert_in_range(page.rows[i].line.width, 1, page.width);
	line_skip(&page.rows[2000].line, 98);
	assert_line(&page.rows[2000].line, "end");
	assert_line(&page.rows[2001].line, "→\\r");
	page_clear(&page);
}

static void list_row(void *text, struct outcome_row row)
{
	buf_printf(text, "%s %s; ", row.action, row.path);
}

static void a_report_names_each_file_once_with_the_worst_first(UNUSED void **state)
{
	AUTO_JSON json_t *report = json_pack(
		"{s[{ssss}{ssss}] s[s] s[s] s[{ssss}] s[{sssssi}]}", "files", "path", "a", "action",
		"delete", "path", "b", "action", "restore", "merged", "b", "kept", "c", "conflicts",
		"path", "c", "why", "binary", "holders", "path", "a", "program", "db", "pid", 7);
	AUTO_BUF struct buf text = { 0 };

	outcome_rows(report, list_row, &text);
	assert_string_equal(buf_text(&text), "in use a; conflict c; merge b; delete a; ");
	assert_true(outcome_surprises(report));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_holds_no_control_or_hidden_character),
		cmocka_unit_test(clipping_never_overruns_with_wide_characters),
		cmocka_unit_test(lines_break_at_spaces_or_else_anywhere),
		cmocka_unit_test(panes_tile_any_window_however_they_are_arranged),
		cmocka_unit_test(a_narrow_window_stacks_the_panes),
		cmocka_unit_test(a_diff_marks_the_words_that_changed),
		cmocka_unit_test(wrapping_loses_nothing_at_any_width),
		cmocka_unit_test(comments_stand_under_their_lines_or_at_the_top),
		cmocka_unit_test(a_tree_names_each_folder_once),
		cmocka_unit_test(a_field_edits_by_character_and_caps_a_paste),
		cmocka_unit_test(a_held_write_counts_as_shown_only_if_all_of_it_fits),
		cmocka_unit_test(a_held_write_loses_nothing_of_a_huge_line),
		cmocka_unit_test(a_report_names_each_file_once_with_the_worst_first),
	};

	setlocale(LC_ALL, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
