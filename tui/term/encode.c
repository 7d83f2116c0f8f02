#include "tui/term/encode.h"

#include "base/text.h"

enum { KITTY_F13 = 57376, OLD_MOUSE_MAX = 223 };

const struct key_spelling key_spellings[] = {
	{ KEYCODE_UP, 'A', 0 },
	{ KEYCODE_DOWN, 'B', 0 },
	{ KEYCODE_RIGHT, 'C', 0 },
	{ KEYCODE_LEFT, 'D', 0 },
	{ KEYCODE_HOME, 'H', 1 },
	{ KEYCODE_END, 'F', 4 },
	{ KEYCODE_INSERT, 0, 2 },
	{ KEYCODE_DELETE, 0, 3 },
	{ KEYCODE_PAGE_UP, 0, 5 },
	{ KEYCODE_PAGE_DOWN, 0, 6 },
	{ KEYCODE_F1, 'P', 11 },
	{ KEYCODE_F1 + 1, 'Q', 12 },
	{ KEYCODE_F1 + 2, 'R', 13 },
	{ KEYCODE_F1 + 3, 'S', 14 },
	{ KEYCODE_F1 + 4, 0, 15 },
	{ KEYCODE_F1 + 5, 0, 17 },
	{ KEYCODE_F1 + 6, 0, 18 },
	{ KEYCODE_F1 + 7, 0, 19 },
	{ KEYCODE_F1 + 8, 0, 20 },
	{ KEYCODE_F1 + 9, 0, 21 },
	{ KEYCODE_F1 + 10, 0, 23 },
	{ KEYCODE_F1 + 11, 0, 24 },
	{ 0 },
};

static bool speaks_kitty(const struct modes *modes)
{
	return modes->kitty & (KITTY_DISAMBIGUATE | KITTY_ALL_KEYS);
}

static void named_key(struct key key, const struct modes *modes, struct buf *out)
{
	const struct key_spelling *s = key_spellings;
	bool kitty = speaks_kitty(modes);

	if (key.code >= KEYCODE_F1 + 12 && kitty) {
		buf_printf(out, "\033[%u;%uu", KITTY_F13 + key.code - (KEYCODE_F1 + 12),
			   key.mods + 1);
		return;
	}
	if (key.code >= KEYCODE_F1 + 12)
		key = (struct key){ key.code - 12, key.mods | KEYMOD_SHIFT };
	while (s->code && s->code != key.code)
		s++;

	/* kitty has no CSI R for F3, which would read as a report of the cursor. */
	bool lettered = s->letter && !(kitty && s->letter == 'R');
	bool shifted_set = !kitty && (key.code >= KEYCODE_F1 || modes->on & MODE_CURSOR_KEYS);

	if (key.mods)
		buf_printf(out, "\033[%d;%u%c", lettered ? 1 : s->number, key.mods + 1,
			   lettered ? s->letter : '~');
	else if (lettered)
		buf_printf(out, "\033%c%c", shifted_set ? 'O' : '[', s->letter);
	else
		buf_printf(out, "\033[%d~", s->number);
}

/* The byte that Ctrl makes of a key, or -1. */
static int control_byte(uint32_t code)
{
	if ((code >= 'a' && code <= 'z') || (code >= '@' && code <= '_') || code == ' ')
		return (int)(code & 0x1f);
	if (code >= '3' && code <= '7')
		return (int)(code - '3') + 0x1b;
	if (code == '/' || code == '-')
		return 0x1f;
	if (code == '8' || code == '?')
		return 0x7f;
	return code == '2' ? 0 : code == KEYCODE_BACKSPACE ? '\b' : -1;
}

static void legacy_key(struct key key, const struct modes *modes, struct buf *out)
{
	int byte = key.mods & KEYMOD_CTRL ? control_byte(key.code) : -1;
	bool enter = key.code == KEYCODE_ENTER;

	/* Shift-Enter goes as Alt-Enter, which agents take for a new line rather than for Enter. */
	if (key.mods & KEYMOD_ALT || (enter && key.mods & KEYMOD_SHIFT))
		buf_putc(out, '\033');
	if (key.code == KEYCODE_TAB && key.mods & KEYMOD_SHIFT)
		buf_puts(out, "\033[Z");
	else if (byte >= 0)
		buf_putc(out, (char)byte);
	else
		text_encode(out, key.code);
	if (enter && modes->on & MODE_NEWLINE)
		buf_putc(out, '\n');
}

static void kitty_key(struct key key, const struct modes *modes, struct buf *out)
{
	uint32_t text = key_character(key);
	bool capital = key.code >= 'A' && key.code <= 'Z';
	unsigned mods = key.mods | (capital ? KEYMOD_SHIFT : 0);
	bool with_text = text && modes->kitty & KITTY_TEXT;

	buf_printf(out, "\033[%u", capital ? key.code + ('a' - 'A') : key.code);
	if (capital && modes->kitty & KITTY_ALTERNATES)
		buf_printf(out, ":%u", key.code);
	if (mods || with_text)
		buf_printf(out, ";%u", mods + 1);
	if (with_text)
		buf_printf(out, ";%u", text);
	buf_putc(out, 'u');
}

static bool wants_other_keys(struct key key, int level)
{
	bool back_tab = key.code == KEYCODE_TAB && key.mods == KEYMOD_SHIFT;
	bool ordinary =
		key.mods & KEYMOD_CTRL ? control_byte(key.code) >= 0 : key.mods == KEYMOD_ALT;

	return key.mods && !back_tab && !key_character(key) && level > (ordinary ? 1 : 0);
}

static void encode_key(struct key key, const struct modes *modes, struct buf *out)
{
	bool plain = key_character(key) || (!key.mods && key.code != KEYCODE_ESCAPE);

	if (key.code >= KEYCODE_UP)
		named_key(key, modes, out);
	else if (modes->kitty & KITTY_ALL_KEYS || (speaks_kitty(modes) && !plain))
		kitty_key(key, modes, out);
	else if (wants_other_keys(key, modes->other_keys))
		buf_printf(out, "\033[27;%u;%u~", key.mods + 1, key.code);
	else if (!(key.mods & KEYMOD_SUPER))
		legacy_key(key, modes, out);
}

static void encode_mouse(const struct mouse *m, uint32_t on, struct buf *out)
{
	bool motion = m->action == MOUSE_DRAG || m->action == MOUSE_MOVE;
	bool release = m->action == MOUSE_RELEASE;
	uint32_t needs = m->action == MOUSE_MOVE ? MODE_MOUSE_MOVE
			 : motion                ? MODE_MOUSE_MOVE | MODE_MOUSE_DRAG
						 : MODE_MOUSE;
	int bits = m->button | (int)(m->mods & 7) << 2 | (motion ? 32 : 0) |
		   (m->action == MOUSE_WHEEL ? 64 : 0);

	if (!(on & needs))
		return;
	if (on & MODE_MOUSE_SGR)
		buf_printf(out, "\033[<%d;%d;%d%c", bits, m->col + 1, m->row + 1,
			   release ? 'm' : 'M');
	else if (m->col < OLD_MOUSE_MAX && m->row < OLD_MOUSE_MAX)
		buf_printf(out, "\033[M%c%c%c", 32 + (release ? bits | 3 : bits), 33 + m->col,
			   33 + m->row);
}

void encode_input(const struct input *in, const struct modes *modes, struct buf *out)
{
	if (in->kind == INPUT_KEY) {
		encode_key(key_normal(in->key), modes, out);
	} else if (in->kind == INPUT_MOUSE) {
		encode_mouse(&in->mouse, modes->on, out);
	} else if (in->kind == INPUT_FOCUS && modes->on & MODE_FOCUS) {
		buf_puts(out, in->focused ? "\033[I" : "\033[O");
	} else if (in->kind == INPUT_PASTE) {
		buf_puts(out, modes->on & MODE_PASTE ? "\033[200~" : "");
		buf_add(out, in->text, in->size);
		buf_puts(out, modes->on & MODE_PASTE ? "\033[201~" : "");
	}
}
