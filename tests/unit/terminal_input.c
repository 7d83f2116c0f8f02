#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "session/screen/emulator.h"
#include "tui/term/decode.h"
#include "tui/term/encode.h"
#include "tui/term/palette.h"
#include "tui/viewer/typed.h"

/* Input on its way through: decoded, then encoded for a program with these modes. */
struct relay {
	struct decoder decoder;
	struct modes modes;
	struct buf out;
	int events;
	enum input_kind last;
};

static void on_input(void *arg, const struct input *in)
{
	struct relay *r = arg;

	r->events++;
	r->last = in->kind;
	encode_input(in, &r->modes, &r->out);
}

static bool on_answer(UNUSED void *arg, const struct token *t)
{
	return t->kind == TOKEN_OSC;
}

static void start(struct relay *r, struct modes modes)
{
	*r = (struct relay){ .decoder = { .input = on_input, .answer = on_answer, .arg = r },
			     .modes = modes };
}

static void stop(struct relay *r)
{
	decode_free(&r->decoder);
	buf_free(&r->out);
}

static void assert_relayed(struct modes modes, const char *sent, const char *expected)
{
	for (int whole = 0; whole < 2; whole++) {
		size_t step = whole ? strlen(sent) : 1;
		struct relay r;

		start(&r, modes);
		for (size_t at = 0; sent[at]; at += step)
			decode_feed(&r.decoder, sent + at, step);
		decode_flush(&r.decoder);
		assert_string_equal(buf_text(&r.out), expected);
		stop(&r);
	}
}

static void every_plain_byte_reaches_a_plain_program_unchanged(UNUSED void **state)
{
	for (uint8_t byte = 0; byte < 128; byte++) {
		struct relay r;

		start(&r, (struct modes){ 0 });
		if (decode_feed(&r.decoder, &byte, 1) == DECODE_ESCAPE)
			decode_flush(&r.decoder);
		assert_int_equal(r.out.len, 1);
		assert_int_equal(r.out.data[0], byte);
		stop(&r);
	}
}

static void keys_are_spelt_as_the_program_asked(UNUSED void **state)
{
	/* From the terminal; then to a plain program, to kitty's protocol, to modifyOtherKeys. */
	static const char *const cases[][4] = {
		{ "é日A", "é日A", "é日A", "é日A" },
		{ "\r", "\r", "\r", "\r" },
		{ "\033[13;2u", "\033\r", "\033[13;2u", "\033[27;2;13~" },
		{ "\033[27;2;13~", "\033\r", "\033[13;2u", "\033[27;2;13~" },
		{ "\033[Z", "\033[Z", "\033[9;2u", "\033[Z" },
		{ "\033", "\033", "\033[27u", "\033" },
		{ "\033[27u", "\033", "\033[27u", "\033" },
		{ "\n", "\n", "\033[106;5u", "\033[27;5;106~" },
		{ "\033[105;5u", "\t", "\033[105;5u", "\033[27;5;105~" },
		{ "\033[99;133u", "\003", "\033[99;5u", "\033[27;5;99~" },
		{ "\033[1089::99;5u", "\003", "\033[99;5u", "\033[27;5;99~" },
		{ "\033[45:95;6u", "\037", "\033[95;5u", "\033[27;5;95~" },
		{ "\033[27;2;65~", "A", "A", "A" },
		{ "\033B", "\033B", "\033[98;4u", "\033[27;3;66~" },
		{ "\033[", "\033[", "\033[91;3u", "\033[27;3;91~" },
		{ "\033OA\033[1;5D", "\033[A\033[1;5D", "\033[A\033[1;5D", "\033[A\033[1;5D" },
		{ "\033[1~\033[3~", "\033[H\033[3~", "\033[H\033[3~", "\033[H\033[3~" },
		{ "\033OR\033[24~", "\033OR\033[24~", "\033[13~\033[24~", "\033OR\033[24~" },
		{ "\033[57414u\033[57441u", "\r", "\r", "\r" },
		{ "\033]11;rgb:0/0/0\033\\x", "x", "x", "x" },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_relayed((struct modes){ 0 }, cases[i][0], cases[i][1]);
		assert_relayed((struct modes){ .kitty = 1 }, cases[i][0], cases[i][2]);
		assert_relayed((struct modes){ .other_keys = 2 }, cases[i][0], cases[i][3]);
	}
	assert_relayed((struct modes){ .on = MODE_CURSOR_KEYS }, "\033[A", "\033OA");
	assert_relayed((struct modes){ .kitty = 29 }, "A\r", "\033[97:65;2;65u\033[13u");
}

static void mouse_and_focus_go_only_to_a_program_that_asked(UNUSED void **state)
{
	const char *all = "\033[<0;3;4M\033[<32;4;4M\033[<0;4;4m\033[<35;5;5M\033[<64;1;1M\033[I";

	assert_relayed((struct modes){ 0 }, all, "");
	assert_relayed((struct modes){ .on = MODE_MOUSE_MOVE | MODE_MOUSE_SGR | MODE_FOCUS }, all,
		       all);
	assert_relayed((struct modes){ .on = MODE_MOUSE_CLICK }, all,
		       "\033[M #$\033[M#$$\033[M`!!");
}

static void a_paste_is_one_event_whatever_it_holds(UNUSED void **state)
{
	const char *paste = "\033[200~a\035q\033[A\r\xff\033[201\033[201~";
	struct relay r;

	assert_relayed((struct modes){ .on = MODE_PASTE }, paste, paste);
	assert_relayed((struct modes){ 0 }, paste, "a\035q\033[A\r\xff\033[201");
	start(&r, (struct modes){ 0 });
	decode_feed(&r.decoder, paste, strlen(paste));
	assert_int_equal(r.events, 1);
	stop(&r);
}

static void a_paste_past_the_limit_is_refused_whole(UNUSED void **state)
{
	AUTO_FREE char *filler = xcalloc(1, INPUT_PASTE_MAX + 1);

	for (size_t extra = 0; extra < 2; extra++) {
		struct relay r;

		start(&r, (struct modes){ 0 });
		decode_feed(&r.decoder, "\033[200~", 6);
		decode_feed(&r.decoder, filler, INPUT_PASTE_MAX + extra);
		decode_feed(&r.decoder, "\033[201~", 6);
		assert_int_equal(r.last, extra ? INPUT_PASTE_REFUSED : INPUT_PASTE);
		assert_int_equal(r.out.len, extra ? 0 : INPUT_PASTE_MAX);
		stop(&r);
	}
}

static void colours_fall_back_to_the_nearest(UNUSED void **state)
{
	const struct style style = { .fg = COLOUR_RGB(0xd77757), .bg = COLOUR_INDEX(22) };

	assert_int_equal(palette_reduce(style, TRUECOLOUR).fg, style.fg);
	assert_int_equal(palette_reduce(style, 256).fg, COLOUR_INDEX(173));
	assert_int_equal(palette_reduce(style, 256).bg, style.bg);
	assert_int_equal(palette_reduce(style, 16).fg, COLOUR_INDEX(1));
	assert_int_equal(palette_reduce(style, 8).bg, COLOUR_INDEX(2));
	assert_int_equal(palette_reduce(style, 0).fg, 0);
}

static void assert_label(const char *keys, const char *screen, const char *expected)
{
	struct emulator *em = emulator_new(4, 16, 0);
	AUTO_FREE struct shared_frame *shared = xcalloc(1, sizeof *shared);
	AUTO_BUF struct buf label = { 0 };
	struct typed typed = { 0 };
	struct frame frame = { 0 };
	bool submitted = false;

	emulator_feed(em, screen, strlen(screen));
	emulator_write_frame(em, -1, shared);
	frame_read(&frame, shared);
	for (; *keys; keys++)
		submitted = typed_follow(
			&typed,
			&(struct input){ .key = key_normal((struct key){ (uint32_t)*keys, 0 }) });
	typed_label(&typed, &frame, &label);
	assert_int_equal(submitted, expected != NULL);
	if (expected)
		assert_string_equal(buf_text(&label), expected);
	frame_free(&frame);
	emulator_free(em);
}

static void a_prompt_is_labelled_with_what_was_typed_and_shown(UNUSED void **state)
{
	assert_label("fix the bugg\177 now\r", "│ > fix the │\r\n│   bug now │", "fix the bug now");
	assert_label("1add tests\r", "> add tests", "add tests");
	assert_label("no\025ls\r", "$ ls", "ls");
	assert_label("hunter2\r", "Password: 2", "");
	assert_label("\r", "> Yes", NULL);
	assert_label("more\\\r", "> more\\", NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_plain_byte_reaches_a_plain_program_unchanged),
		cmocka_unit_test(keys_are_spelt_as_the_program_asked),
		cmocka_unit_test(mouse_and_focus_go_only_to_a_program_that_asked),
		cmocka_unit_test(a_paste_is_one_event_whatever_it_holds),
		cmocka_unit_test(a_paste_past_the_limit_is_refused_whole),
		cmocka_unit_test(colours_fall_back_to_the_nearest),
		cmocka_unit_test(a_prompt_is_labelled_with_what_was_typed_and_shown),
	};

	(void)setlocale(LC_CTYPE, "C.UTF-8");
	return cmocka_run_group_tests(tests, NULL, NULL);
}
