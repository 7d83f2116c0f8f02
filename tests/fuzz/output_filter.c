/* Whatever goes in, and wherever it is cut, the output is the same and asks a terminal nothing. */
#include <assert.h>

#include "base/text.h"
#include "session/screen/emulator.h"
#include "tui/term/sanitize.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void filter(const uint8_t *data, size_t size, size_t cut, struct buf *out)
{
	struct sanitizer *z = sanitize_new(size % 2 ? SANITIZE_SCREEN : SANITIZE_TEXT);

	sanitize_feed(z, data, cut, out);
	sanitize_feed(z, data + cut, size - cut, out);
	sanitize_finish(z, out);
	sanitize_free(z);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf whole = { 0 };
	AUTO_BUF struct buf parts = { 0 };
	struct emulator *terminal = emulator_new(4, 10, 0);
	uint32_t c = 0;

	filter(data, size, 0, &whole);
	filter(data, size, size / 2, &parts);
	assert(!strcmp(buf_text(&whole), buf_text(&parts)));
	for (size_t at = 0, step; at < whole.len; at += step) {
		step = text_decode(whole.data + at, whole.len - at, &c);
		assert(step &&
		       (cell_allows(c) || (c && c < ' ' && strchr("\a\b\t\n\r\033", (int)c))));
		assert(c != ESC || !strchr("]PX^_Z", whole.data[at + 1]));
	}
	emulator_feed(terminal, buf_text(&whole), whole.len);
	assert(!terminal->replies.len);
	assert(!(terminal->modes.on & (MODE_MOUSE | MODE_PASTE | MODE_ALTERNATE)));
	emulator_free(terminal);
	return 0;
}
