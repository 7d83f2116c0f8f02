#include "tui/viewer/typed.h"

#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"

/* Keys that chose from a menu may come first. A shorter match could be chance. */
enum { STRAY_MAX = 8, MATCH_LEAST = 6 };

static void add(struct typed *t, uint32_t c)
{
	if (t->count < TYPED_CHARS)
		t->chars[t->count] = cell_allows(c) ? c : ' ';
	t->count++;
	t->continued = c == '\\';
}

static void add_paste(struct typed *t, const char *text, size_t left)
{
	for (size_t size; left && t->count <= TYPED_CHARS; text += size, left -= size) {
		uint32_t c = ' ';

		size = text_decode(text, left, &c);
		size = MAX(size, 1);
		add(t, c);
	}
	t->continued = false;
}

bool typed_follow(struct typed *t, const struct input *in)
{
	struct key key = in->key;

	if (in->kind == INPUT_PASTE)
		add_paste(t, in->text, in->size);
	if (in->kind != INPUT_KEY)
		return false;
	if (key.code == KEYCODE_ENTER && !key.mods && !t->continued)
		return t->count > 0;
	if (key.code == KEYCODE_BACKSPACE || (key.code == KEYCODE_ENTER && t->continued))
		t->count -= t->count > 0;
	t->continued = false;
	if (key.mods == KEYMOD_CTRL && (key.code == 'u' || key.code == 'c'))
		t->count = 0;
	else if (key.code == KEYCODE_ENTER || key_character(key))
		add(t, key.code);
	return false;
}

/* Spaces are left out of the comparison, because programs wrap and indent what is typed. */
static size_t read_frame(const struct frame *f, uint32_t *out)
{
	size_t count = 0;

	for (int i = 0; i < f->head.rows * f->head.cols; i++) {
		uint32_t c = cell_cluster(f->clusters, f->cells[i].glyph).chars[0];

		if (c != ' ' && c != 0xa0 && !(c >= 0x2500 && c < 0x2580))
			out[count++] = c;
	}
	return count;
}

/* How far the typed characters from `start` on agree with the screen, at the best place. */
static size_t shown_until(const struct typed *t, size_t start, const uint32_t *shown, size_t count)
{
	size_t best = start, end = MIN(t->count, TYPED_CHARS);

	for (size_t from = 0; from < count; from++) {
		size_t i = start;

		for (size_t at = from; i < end; i++)
			if (t->chars[i] != ' ' && (at == count || shown[at++] != t->chars[i]))
				break;
		best = MAX(best, i);
	}
	return best;
}

bool typed_label(const struct typed *t, const struct frame *f, struct buf *out)
{
	AUTO_FREE uint32_t *shown =
		xcalloc((size_t)f->head.rows * (size_t)f->head.cols + 1, sizeof *shown);
	size_t count = read_frame(f, shown), kept = MIN(t->count, TYPED_CHARS);

	for (size_t start = 0; start < MIN(kept, STRAY_MAX); start++) {
		size_t end = shown_until(t, start, shown, count);

		if (end - start < MIN(kept, MATCH_LEAST))
			continue;
		for (size_t i = start; i < end; i++)
			text_encode(out, t->chars[i]);
		return end == kept;
	}
	return false;
}
