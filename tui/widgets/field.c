#include "tui/widgets/field.h"

#include <string.h>

#include "base/text.h"

void field_set(struct field *f, const char *text)
{
	buf_free(&f->text);
	buf_puts(&f->text, text);
	f->cursor = f->text.len;
}

static void replace(struct field *f, size_t from, size_t to, const char *with)
{
	struct buf next = { 0 };

	buf_add(&next, buf_text(&f->text), from);
	buf_puts(&next, with);
	f->cursor = next.len;
	buf_puts(&next, buf_text(&f->text) + to);
	buf_free(&f->text);
	f->text = next;
}

static void insert(struct field *f, uint32_t c)
{
	AUTO_BUF struct buf bytes = { 0 };

	text_encode(&bytes, text_printable(c) ? c : ' ');
	if (f->text.len + bytes.len <= FIELD_MAX)
		replace(f, f->cursor, f->cursor, bytes.data);
}

static void paste(struct field *f, const char *bytes, size_t size)
{
	uint32_t c;

	for (size_t at = 0; at < size && at < FIELD_MAX;) {
		size_t n = text_decode(bytes + at, size - at, &c);

		insert(f, n ? c : '?');
		at += n ? n : 1;
	}
}

static bool continues(const struct field *f, size_t at)
{
	return (buf_text(&f->text)[at] & 0xc0) == 0x80;
}

static size_t before(const struct field *f)
{
	size_t at = f->cursor;

	while (at > 0 && continues(f, --at))
		;
	return at;
}

static size_t after(const struct field *f)
{
	size_t at = f->cursor;

	while (at < f->text.len && continues(f, ++at))
		;
	return at;
}

static size_t word_start(const struct field *f)
{
	const char *text = buf_text(&f->text);
	size_t at = f->cursor;

	while (at > 0 && text[at - 1] == ' ')
		at--;
	while (at > 0 && text[at - 1] != ' ')
		at--;
	return at;
}

static bool is(struct key key, uint32_t code, char control)
{
	return (code && key.code == code) ||
	       key_equal(key, (struct key){ (uint32_t)control, KEYMOD_CTRL });
}

void field_input(struct field *f, const struct input *in)
{
	struct key key = in->key;

	if (in->kind == INPUT_PASTE)
		paste(f, in->text, in->size);
	else if (key_character(key))
		insert(f, key_character(key));
	else if (is(key, KEYCODE_BACKSPACE, 'h'))
		replace(f, before(f), f->cursor, "");
	else if (is(key, KEYCODE_DELETE, 'd'))
		replace(f, f->cursor, after(f), "");
	else if (is(key, 0, 'w'))
		replace(f, word_start(f), f->cursor, "");
	else if (is(key, 0, 'u'))
		replace(f, 0, f->cursor, "");
	else if (is(key, 0, 'k'))
		replace(f, f->cursor, f->text.len, "");
	else if (is(key, KEYCODE_LEFT, 'b'))
		f->cursor = before(f);
	else if (is(key, KEYCODE_RIGHT, 'f'))
		f->cursor = after(f);
	else if (is(key, KEYCODE_HOME, 'a'))
		f->cursor = 0;
	else if (is(key, KEYCODE_END, 'e'))
		f->cursor = f->text.len;
}

bool field_cancels(struct key key)
{
	return is(key, KEYCODE_ESCAPE, 'c') || is(key, 0, 'g');
}
