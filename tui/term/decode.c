#include "tui/term/decode.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "tui/term/encode.h"

#define PASTE_END "\033[201~"
enum { SEQUENCE_MAX = 1024, PASTE_END_SIZE = sizeof PASTE_END - 1 };
enum { KITTY_FIRST = 57344, KITTY_F13 = 57376, KITTY_KEYPAD = 57399, KITTY_LAST = 63743 };

static void emit_key(struct decoder *d, uint32_t code, unsigned mods)
{
	struct input in = { .kind = INPUT_KEY, .key = key_normal((struct key){ code, mods }) };

	if (code != KEYCODE_NONE)
		d->input(d->arg, &in);
}

static uint32_t letter_key(uint32_t letter)
{
	for (const struct key_spelling *s = key_spellings; s->code; s++)
		if (s->letter && (uint32_t)s->letter == letter)
			return s->code;
	return letter == 'M' ? KEYCODE_ENTER : KEYCODE_NONE;
}

static uint32_t number_key(int number)
{
	if (number == 7 || number == 8)
		return number == 7 ? KEYCODE_HOME : KEYCODE_END;
	for (const struct key_spelling *s = key_spellings; s->code; s++)
		if (s->number && s->number == number)
			return s->code;
	return KEYCODE_NONE;
}

static uint32_t kitty_key(int number)
{
	static const char keypad[] = "0123456789./*-+\r=,";
	static const uint32_t keypad_moves[] = {
		KEYCODE_LEFT,      KEYCODE_RIGHT, KEYCODE_UP,  KEYCODE_DOWN,   KEYCODE_PAGE_UP,
		KEYCODE_PAGE_DOWN, KEYCODE_HOME,  KEYCODE_END, KEYCODE_INSERT, KEYCODE_DELETE,
	};
	int at = number - KITTY_KEYPAD, typing = (int)strlen(keypad);

	if (at >= 0 && at < typing + (int)COUNT(keypad_moves))
		return at < typing ? (uint32_t)keypad[at] : keypad_moves[at - typing];
	if (number >= KITTY_F13 && number < KITTY_F13 + 12)
		return (uint32_t)(KEYCODE_F1 + 12 + number - KITTY_F13);
	if ((number >= KITTY_FIRST && number <= KITTY_LAST) || number > 0x10ffff ||
	    (number >= 0xd800 && number < 0xe000))
		return KEYCODE_NONE;
	return number == '\b' ? KEYCODE_BACKSPACE : (uint32_t)number;
}

/* Part `sub` of the field-th group of parameters that colons join, or 0. */
static int part(const struct token *t, size_t field, size_t sub)
{
	for (size_t i = 0, f = 0, s = 0; i < t->count; i++) {
		if (i) {
			s = token_follows_colon(t, i) ? s + 1 : 0;
			f += s == 0;
		}
		if (f == field && s == sub)
			return token_param(t, i, 0);
	}
	return 0;
}

static void kitty(struct decoder *d, const struct token *t, unsigned mods)
{
	int code = part(t, 0, 0), shifted = part(t, 0, 1), in_latin = part(t, 0, 2);

	if (mods & KEYMOD_CTRL && code > 0x7f && in_latin) {
		code = in_latin;
	} else if (mods & KEYMOD_SHIFT && shifted && (code < 'a' || code > 'z')) {
		code = shifted;
		mods &= ~(unsigned)KEYMOD_SHIFT;
	}
	emit_key(d, kitty_key(code), mods);
}

/* `bits` are xterm's: the button, 4 to 16 for the modifiers, 32 for motion, 64 for the wheel. */
static void mouse(struct decoder *d, int bits, int col, int row, bool released)
{
	struct input in = { .kind = INPUT_MOUSE };
	struct mouse *m = &in.mouse;

	*m = (struct mouse){ released ? MOUSE_RELEASE : MOUSE_PRESS, bits & 3, row - 1, col - 1,
			     (unsigned)bits >> 2 & 7 };
	if (bits & 64)
		m->action = MOUSE_WHEEL;
	else if (bits & 32)
		m->action = m->button == MOUSE_NO_BUTTON ? MOUSE_MOVE : MOUSE_DRAG;
	if (bits >= 0 && bits < 128 && row > 0 && col > 0)
		d->input(d->arg, &in);
}

static void csi(struct decoder *d, const struct token *t)
{
	int first = token_param(t, 0, 0);
	unsigned mods = (unsigned)MAX(part(t, 1, 0) - 1, 0);

	if (t->code == SEQUENCE('<', 0, 'M') || t->code == SEQUENCE('<', 0, 'm'))
		mouse(d, first, token_param(t, 1, 0), token_param(t, 2, 0),
		      (t->code & 0xff) == 'm');
	else if (part(t, 1, 1) == 3)
		return; /* A key's release. */
	else if (t->code == 'I' || t->code == 'O')
		d->input(d->arg, &(struct input){ .kind = INPUT_FOCUS, .focused = t->code == 'I' });
	else if (t->code == 'u')
		kitty(d, t, mods);
	else if (t->code == '~' && first == 200)
		d->pasting = true;
	else if (t->code == '~' && first == 27)
		emit_key(d, kitty_key(part(t, 2, 0)), mods);
	else if (t->code == '~' || t->code == '^')
		emit_key(d, number_key(first), t->code == '^' ? KEYMOD_CTRL : mods);
	else if (t->code == 'Z')
		emit_key(d, KEYCODE_TAB, mods | KEYMOD_SHIFT);
	else if (first <= 1)
		emit_key(d, letter_key(t->code), mods);
}

/* These return how many bytes they took: 0 if they need more. */

static size_t character(struct decoder *d, const uint8_t *at, size_t size, unsigned mods)
{
	size_t wanted = at[0] < 0xc2 ? 1 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
	uint32_t c = at[0];
	size_t used = c < 0x80 ? 1 : text_decode((const char *)at, size, &c);

	if (!used)
		return size < wanted && at[size - 1] >= 0x80 ? 0 : 1;
	emit_key(d, c ? c : ' ', c ? mods : mods | KEYMOD_CTRL);
	return used;
}

static size_t sequence(struct decoder *d, const uint8_t *at, size_t size)
{
	struct reader in = { .at = at, .left = MIN(size, SEQUENCE_MAX) };
	struct lexer lexer = { 0 };
	const struct token *t = lexer_next(&lexer, &in);
	size_t used = MIN(size, SEQUENCE_MAX) - in.left;

	if (!t && size < SEQUENCE_MAX)
		used = 0;
	else if (t && t->kind == TOKEN_CONTROL)
		used--; /* A key that broke the sequence off. */
	else if (t && !d->answer(d->arg, t) && t->kind == TOKEN_CSI)
		csi(d, t);
	lexer_free(&lexer);
	return used;
}

static size_t escaped(struct decoder *d, const uint8_t *at, size_t size)
{
	if (size < 2 || (size < 3 && at[1] && strchr("[]OP", at[1])))
		return 0;
	if (at[1] == '[' && at[2] == 'M') {
		if (size >= 6)
			mouse(d, at[3] - 32, at[4] - 32, at[5] - 32, (at[3] & 3) == 3);
		return size >= 6 ? 6 : 0;
	}
	if (at[1] == '[' && at[2] == '[') {
		if (size >= 4 && at[3] >= 'A' && at[3] <= 'E') /* The Linux console's F1 to F5. */
			emit_key(d, KEYCODE_F1 + (at[3] - (unsigned)'A'), 0);
		return size >= 4 ? 4 : 0;
	}
	if (at[1] == '[' || ((at[1] == ']' || at[1] == 'P') && isdigit(at[2])))
		return sequence(d, at, size);
	if (at[1] == 'O' && letter_key(at[2])) {
		emit_key(d, letter_key(at[2]), 0);
		return 3;
	}
	if (at[1] == ESC)
		return character(d, at, 1, 0);

	size_t used = character(d, at + 1, size - 1, KEYMOD_ALT);

	return used ? used + 1 : 0;
}

static void end_paste(struct decoder *d)
{
	struct input in = { .kind = d->overflowed ? INPUT_PASTE_REFUSED : INPUT_PASTE,
			    .text = buf_text(&d->paste),
			    .size = d->paste.len };

	d->pasting = d->overflowed = false;
	d->input(d->arg, &in);
	if (d->paste.len)
		explicit_bzero(d->paste.data, d->paste.len);
	buf_free(&d->paste);
}

static void add_to_paste(struct decoder *d, const void *bytes, size_t size)
{
	d->overflowed |= d->paste.len + size > INPUT_PASTE_MAX;
	if (d->overflowed)
		buf_free(&d->paste);
	else
		buf_add(&d->paste, bytes, size);
}

static size_t pasted(struct decoder *d, const uint8_t *at, size_t size)
{
	const uint8_t *end = memmem(at, size, PASTE_END, PASTE_END_SIZE);
	size_t used = end ? (size_t)(end - at) : size - MIN(size, PASTE_END_SIZE - 1);

	add_to_paste(d, at, used);
	if (end)
		end_paste(d);
	return end ? used + PASTE_END_SIZE : used;
}

/* Keys may spell a passphrase, so none is left behind. */
static void consume(struct decoder *d, size_t size)
{
	size_t before = d->pending.len;

	if (!size)
		return;
	buf_consume(&d->pending, size);
	explicit_bzero(d->pending.data + d->pending.len, before - d->pending.len);
}

enum decode_wait decode_feed(struct decoder *d, const void *bytes, size_t size)
{
	size_t done = 0;

	buf_add(&d->pending, bytes, size);
	for (size_t used = 1; used && done < d->pending.len; done += used) {
		const uint8_t *at = (const uint8_t *)d->pending.data + done;
		size_t left = d->pending.len - done;

		if (d->pasting)
			used = pasted(d, at, left);
		else
			used = at[0] == ESC ? escaped(d, at, left) : character(d, at, left, 0);
	}
	consume(d, done);
	if (d->pasting)
		return DECODE_PASTING;
	if (d->pending.len == 1 && d->pending.data[0] == ESC)
		return DECODE_ESCAPE;
	return d->pending.len ? DECODE_PARTIAL : DECODE_DONE;
}

void decode_flush(struct decoder *d)
{
	const uint8_t *at = (const uint8_t *)buf_text(&d->pending);
	size_t size = d->pending.len;

	if (d->pasting) {
		add_to_paste(d, at, size);
		end_paste(d);
	} else if (at[0] == ESC && size <= 2) {
		character(d, at + size - 1, 1, size == 2 ? KEYMOD_ALT : 0);
	}
	consume(d, size);
}

void decode_free(struct decoder *d)
{
	buf_free(&d->pending);
	buf_free(&d->paste);
}
