#include "keymaps/key.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"

/* The first name of each code is the one that is shown. */
static const struct {
	const char *name;
	uint32_t code;
} names[] = {
	{ "Tab", KEYCODE_TAB },
	{ "Enter", KEYCODE_ENTER },
	{ "Return", KEYCODE_ENTER },
	{ "RET", KEYCODE_ENTER },
	{ "Esc", KEYCODE_ESCAPE },
	{ "Escape", KEYCODE_ESCAPE },
	{ "Backspace", KEYCODE_BACKSPACE },
	{ "BSpace", KEYCODE_BACKSPACE },
	{ "Space", ' ' },
	{ "SPC", ' ' },
	{ "Up", KEYCODE_UP },
	{ "Down", KEYCODE_DOWN },
	{ "Left", KEYCODE_LEFT },
	{ "Right", KEYCODE_RIGHT },
	{ "Home", KEYCODE_HOME },
	{ "End", KEYCODE_END },
	{ "PageUp", KEYCODE_PAGE_UP },
	{ "PgUp", KEYCODE_PAGE_UP },
	{ "PageDown", KEYCODE_PAGE_DOWN },
	{ "PgDn", KEYCODE_PAGE_DOWN },
	{ "Insert", KEYCODE_INSERT },
	{ "Delete", KEYCODE_DELETE },
	{ "Del", KEYCODE_DELETE },
};

static const struct modifier {
	const char *name, *letter;
	unsigned bit;
} modifiers[] = {
	{ "Ctrl", "C", KEYMOD_CTRL },    { "Alt", "M", KEYMOD_ALT },
	{ "Shift", "S", KEYMOD_SHIFT },  { "Super", "Win", KEYMOD_SUPER },
	{ "Control", "C", KEYMOD_CTRL }, { "Meta", "A", KEYMOD_ALT },
};
enum { MODIFIERS_SHOWN = 4 };

static bool is_character(uint32_t code)
{
	return code > ' ' && code != KEYCODE_BACKSPACE && code < KEYCODE_UP;
}

struct key key_normal(struct key key)
{
	bool named = key.code == KEYCODE_NONE || key.code == KEYCODE_TAB ||
		     key.code == KEYCODE_ENTER || key.code == KEYCODE_ESCAPE;

	key.mods &= KEYMOD_SHIFT | KEYMOD_ALT | KEYMOD_CTRL | KEYMOD_SUPER;
	if (key.code < ' ' && !named) {
		key.code += key.code <= 26 ? 'a' - 1 : '@';
		key.mods |= KEYMOD_CTRL;
	}
	if (key.mods & KEYMOD_CTRL) {
		if (key.code >= 'A' && key.code <= 'Z')
			key.code += 'a' - 'A';
	} else if (key.mods & KEYMOD_SHIFT && is_character(key.code)) {
		if (key.code >= 'a' && key.code <= 'z')
			key.code -= 'a' - 'A';
		key.mods &= ~(unsigned)KEYMOD_SHIFT;
	}
	return key;
}

bool key_equal(struct key a, struct key b)
{
	a = key_normal(a);
	b = key_normal(b);
	return a.code == b.code && a.mods == b.mods;
}

uint32_t key_character(struct key key)
{
	key = key_normal(key);
	if (key.code == ' ' && !(key.mods & ~(unsigned)KEYMOD_SHIFT))
		return ' ';
	return !key.mods && is_character(key.code) ? key.code : 0;
}

/* The length of `name` and its separator if text starts with them and goes on, else 0. */
static size_t prefix_length(const char *text, const char *name)
{
	size_t n = strlen(name);

	if (strncasecmp(text, name, n) != 0 || (text[n] != '-' && text[n] != '+') || !text[n + 1])
		return 0;
	return n + 1;
}

static size_t take_modifier(const char *text, unsigned *mods)
{
	if (text[0] == '^' && text[1]) {
		*mods |= KEYMOD_CTRL;
		return 1;
	}
	for (size_t i = 0; i < COUNT(modifiers); i++) {
		size_t n = prefix_length(text, modifiers[i].name);

		if (n || (n = prefix_length(text, modifiers[i].letter))) {
			*mods |= modifiers[i].bit;
			return n;
		}
	}
	return 0;
}

static uint32_t parse_code(const char *text)
{
	size_t size = strlen(text);
	uint32_t c = 0;

	if (size && text_decode(text, size, &c) == size && text_printable(c))
		return c;
	for (size_t i = 0; i < COUNT(names); i++)
		if (strcasecmp(text, names[i].name) == 0)
			return names[i].code;
	if ((text[0] == 'F' || text[0] == 'f') && text[1] >= '1' && text[1] <= '9') {
		char *end;
		unsigned long n = strtoul(text + 1, &end, 10);

		if (!*end && n <= KEYCODE_F24 - KEYCODE_F1 + 1)
			return KEYCODE_F1 + (uint32_t)n - 1;
	}
	return KEYCODE_NONE;
}

int key_parse(const char *text, struct key *out, struct err *e)
{
	AUTO_FREE char *copy = xstrdup(text);
	const char *at = text_trim(copy);
	struct key key = { 0 };

	for (size_t n; (n = take_modifier(at, &key.mods));)
		at += n;
	key.code = parse_code(at);
	if (key.code == KEYCODE_NONE)
		return err_set(e, 0,
			       "\"%s\" is not a key; write it as y, Ctrl-], Alt-x, Shift-Tab, "
			       "PageUp or F5",
			       text);
	*out = key_normal(key);
	return 0;
}

static void add_code(struct buf *out, struct key key)
{
	for (size_t i = 0; i < COUNT(names); i++) {
		if (names[i].code == key.code) {
			buf_puts(out, names[i].name);
			return;
		}
	}
	if (key.code >= KEYCODE_F1 && key.code <= KEYCODE_F24)
		buf_printf(out, "F%u", key.code - KEYCODE_F1 + 1);
	else if (key.mods & KEYMOD_CTRL && key.code >= 'a' && key.code <= 'z')
		buf_putc(out, (char)(key.code - 'a' + 'A'));
	else if (is_character(key.code) && text_printable(key.code))
		text_encode(out, key.code);
	else
		buf_printf(out, "U+%04X", key.code);
}

static struct key_text spell(struct key key, bool brief)
{
	AUTO_BUF struct buf b = { 0 };
	struct key_text out;

	key = key_normal(key);
	if (brief && key.mods == KEYMOD_CTRL && is_character(key.code))
		buf_putc(&b, '^');
	else
		for (size_t i = 0; i < MODIFIERS_SHOWN; i++)
			if (key.mods & modifiers[i].bit)
				buf_printf(&b, "%s-", modifiers[i].name);
	add_code(&b, key);
	text_copy(out.text, sizeof out.text, buf_text(&b));
	return out;
}

struct key_text key_long(struct key key)
{
	return spell(key, false);
}

struct key_text key_short(struct key key)
{
	return spell(key, true);
}
