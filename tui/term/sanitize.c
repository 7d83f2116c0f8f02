#include "tui/term/sanitize.h"

#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/cells/cell.h"
#include "session/cells/lexer.h"

/* The private modes that a full-screen program may change. None makes a terminal answer at once. */
static const struct {
	int number;
	bool usual;
} modes[] = {
	{ 1, false },    { 6, false },    { 7, true },     { 25, true },    { 47, false },
	{ 1000, false }, { 1002, false }, { 1003, false }, { 1006, false }, { 1047, false },
	{ 1049, false }, { 2004, false }, { 2026, false },
};

/* What else it may leave set, with the way back. */
enum { LEFT_REGION, LEFT_INSERT, LEFT_SHAPE, LEFT_KEYPAD, LEFT_CHARSET, LEFT_KINDS };
static const char *const undo[LEFT_KINDS] = { "\0337\033[r\0338", "\033[4l", "\033[0 q", "\033>",
					      "\033(B" };

struct sanitizer {
	enum sanitize_level level;
	struct lexer lexer;
	struct style style;
	bool changed[COUNT(modes)];
	bool left[LEFT_KINDS];
	bool restored;
};

struct sanitizer *sanitize_new(enum sanitize_level level)
{
	struct sanitizer *z = xcalloc(1, sizeof *z);

	z->level = level;
	z->lexer.one_line = true;
	return z;
}

static void restyle(struct sanitizer *z, const struct token *t, struct buf *out)
{
	style_apply(&z->style, t);
	z->style.attrs &= (uint16_t)~STYLE_HIDDEN;
	buf_puts(out, "\033[");
	style_describe(&z->style, out);
	buf_putc(out, 'm');
}

static void rebuild(const struct token *t, struct buf *out)
{
	buf_puts(out, "\033[");
	for (size_t i = 0; i < MIN(t->count, 2); i++) {
		if (i)
			buf_putc(out, ';');
		if (token_param(t, i, -1) >= 0)
			buf_printf(out, "%d", MIN(token_param(t, i, 0), SCREEN_COLS_MAX));
	}
	if (t->code >> 8)
		buf_putc(out, (char)(t->code >> 8));
	buf_putc(out, (char)(t->code & 0xff));
}

static void set_modes(struct sanitizer *z, const struct token *t, struct buf *out)
{
	bool on = (t->code & 0xff) == 'h';

	for (size_t i = 0; i < t->count; i++) {
		for (size_t m = 0; m < COUNT(modes); m++) {
			if (modes[m].number != token_param(t, i, 0))
				continue;
			z->changed[m] = on != modes[m].usual;
			z->restored |= modes[m].number == 1049;
			buf_printf(out, "\033[?%d%c", modes[m].number, on ? 'h' : 'l');
		}
	}
}

static bool allows_csi(struct sanitizer *z, const struct token *t)
{
	int first = token_param(t, 0, 0);

	if (t->code == 'K' || t->code == 'G')
		return true;
	if (z->level == SANITIZE_TEXT)
		return false;
	if (t->code == 'r')
		z->left[LEFT_REGION] = true;
	else if (t->code == SEQUENCE(0, ' ', 'q'))
		z->left[LEFT_SHAPE] = true;
	else if ((t->code == 'h' || t->code == 'l') && first == 4 && t->count == 1)
		z->left[LEFT_INSERT] = t->code == 'h';
	else if (t->code == 'J')
		return first < 3; /* 3 would erase the user's scrollback. */
	else if (t->code == 's' || t->code == 'u')
		return token_param(t, 0, -1) < 0 && t->count == 1;
	else
		return t->code < 0x80 && strchr("@ABCDEFHILMPSTXZ`bdf", (int)t->code);
	return true;
}

static void escape(struct sanitizer *z, uint32_t code, struct buf *out)
{
	if (code == SEQUENCE(0, '(', '0') || code == SEQUENCE(0, '(', 'B')) {
		z->left[LEFT_CHARSET] = (code & 0xff) == '0';
		buf_printf(out, "\033(%c", (int)(code & 0xff));
	} else if (code < 0x80 && strchr("78DEM=>", (int)code)) {
		if (code == '=' || code == '>')
			z->left[LEFT_KEYPAD] = code == '=';
		buf_printf(out, "\033%c", (int)code);
	}
}

static void pass(struct sanitizer *z, const struct token *t, struct buf *out)
{
	bool screen = z->level == SANITIZE_SCREEN;

	z->restored |= screen && ((t->kind == TOKEN_ESCAPE && t->code == '8') ||
				  (t->kind == TOKEN_CSI && t->code == 'u'));
	if (t->kind == TOKEN_ASCII) {
		buf_add(out, t->text, t->size);
	} else if (t->kind == TOKEN_CHAR) {
		text_encode(out, cell_allows(t->code) ? t->code : REPLACEMENT);
	} else if (t->kind == TOKEN_CONTROL) {
		if (t->code && strchr(screen ? "\a\b\t\n\r" : "\b\t\n\r", (int)t->code))
			buf_putc(out, (char)t->code);
	} else if (t->kind == TOKEN_ESCAPE && screen) {
		escape(z, t->code, out);
	} else if (t->kind == TOKEN_CSI) {
		if (t->code == 'm')
			restyle(z, t, out);
		else if (screen &&
			 (t->code == SEQUENCE('?', 0, 'h') || t->code == SEQUENCE('?', 0, 'l')))
			set_modes(z, t, out);
		else if (allows_csi(z, t))
			rebuild(t, out);
	}
}

void sanitize_feed(struct sanitizer *z, const void *bytes, size_t size, struct buf *out)
{
	struct reader in = { .at = bytes, .left = size };

	for (const struct token *t; (t = lexer_next(&z->lexer, &in));)
		pass(z, t, out);
}

void sanitize_finish(struct sanitizer *z, struct buf *out)
{
	for (size_t m = 0; m < COUNT(modes); m++)
		if (z->changed[m])
			buf_printf(out, "\033[?%d%c", modes[m].number, modes[m].usual ? 'h' : 'l');
	for (size_t i = 0; i < LEFT_KINDS; i++)
		if (z->left[i])
			buf_puts(out, undo[i]);
	/* Restoring the cursor can bring back a style and a character set that are not tracked. */
	if (z->restored)
		buf_puts(out, "\033(B");
	if (z->restored || !style_equal(&z->style, &(struct style){ 0 }))
		buf_puts(out, "\033[0m");
	lexer_free(&z->lexer);
	*z = (struct sanitizer){ .level = z->level, .lexer.one_line = true };
}

void sanitize_free(struct sanitizer *z)
{
	if (z)
		lexer_free(&z->lexer);
	free(z);
}
