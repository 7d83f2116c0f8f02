/* Bytes from a terminal, decoded and then encoded for modes that the input chooses. */
#include <assert.h>

#include "base/mem.h"
#include "tui/term/decode.h"
#include "tui/term/encode.h"
#include "tui/viewer/typed.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct sink {
	struct modes modes;
	struct typed typed;
	struct buf out;
};

static void on_input(void *arg, const struct input *in)
{
	struct sink *sink = arg;

	assert(in->kind != INPUT_KEY || (in->key.code && in->key.code <= KEYCODE_F24));
	assert(in->kind != INPUT_MOUSE || (in->mouse.row >= 0 && in->mouse.col >= 0));
	assert(in->kind != INPUT_PASTE || !memmem(in->text, in->size, "\033[201~", 6));
	typed_follow(&sink->typed, in);
	encode_input(in, &sink->modes, &sink->out);
}

static bool on_answer(UNUSED void *arg, const struct token *t)
{
	return t->kind == TOKEN_OSC && style_parse_colour(t->text + (t->size > 2 ? 3 : 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader r = { .at = data, .left = size };
	struct sink sink = { .modes.on = reader_u16(&r) };
	struct decoder d = { .input = on_input, .answer = on_answer, .arg = &sink };

	sink.modes.kitty = reader_u8(&r);
	sink.modes.other_keys = sink.modes.kitty >> 6;
	for (size_t step = reader_u8(&r) + 1U; !r.bad && r.left;) {
		size_t piece = step < r.left ? step : r.left;

		if (decode_feed(&d, reader_take(&r, piece), piece) == DECODE_ESCAPE)
			decode_flush(&d);
	}
	decode_flush(&d);
	decode_free(&d);
	buf_free(&sink.out);
	return 0;
}
