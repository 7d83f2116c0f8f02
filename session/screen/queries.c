/*
 * Answers to a program's questions. None repeats text that the program chose, or reads the user's.
 */
#include <strings.h>

#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"
#include "session/screen/emulator_private.h"

/* A cell's size in pixels is not known; these have the usual proportions. */
enum { CELL_HEIGHT = 16, CELL_WIDTH = 8, REPLIES_MAX = 64 << 10, LIST_MAX = 4096 };

void queries_reply(struct emulator *em, const char *fmt, ...)
{
	va_list args;

	if (em->replies.len > REPLIES_MAX)
		return;
	va_start(args, fmt);

	AUTO_FREE char *text = xvasprintf(fmt, args);

	va_end(args);
	buf_puts(&em->replies, text);
}

static void status(struct emulator *em, const char *leader, int what)
{
	struct point at = emulator_cursor(em);

	if (what == 5)
		queries_reply(em, "\033[0n");
	else if (what == 6)
		queries_reply(em, "\033[%s%d;%dR", leader,
			      at.row + 1 - (em->modes.on & MODE_ORIGIN ? em->top : 0), at.col + 1);
	else if (what == 996)
		queries_reply(em, "\033[?997;%dn",
			      style_is_light(em->colours[COLOUR_BACKGROUND]) ? 2 : 1);
}

static void window(struct emulator *em, int what)
{
	if (what == 11)
		queries_reply(em, "\033[1t");
	else if (what == 13)
		queries_reply(em, "\033[3;0;0t");
	else if (what == 14 || what == 15)
		queries_reply(em, "\033[%d;%d;%dt", what - 10, em->rows * CELL_HEIGHT,
			      em->cols * CELL_WIDTH);
	else if (what == 16)
		queries_reply(em, "\033[6;%d;%dt", CELL_HEIGHT, CELL_WIDTH);
	else if (what == 18 || what == 19)
		queries_reply(em, "\033[%d;%d;%dt", what - 10, em->rows, em->cols);
	else if (what == 20 || what == 21)
		queries_reply(em, "\033]%c\033\\", what == 20 ? 'L' : 'l');
	else if (what == 22 || what == 23)
		osc_stack_title(em, what == 22);
}

void queries_csi(struct emulator *em, const struct token *t)
{
	int first = token_param(t, 0, 0);

	if (t->code == 'n' || t->code == SEQUENCE('?', 0, 'n'))
		status(em, t->code == 'n' ? "" : "?", first);
	else if (t->code == 't')
		window(em, first);
	else if (t->code == SEQUENCE('?', 0, 'm') && first == 4)
		queries_reply(em, "\033[>4;%um", em->modes.other_keys);
	else if (t->code == SEQUENCE('?', 0, 'S') && t->count > 1)
		queries_reply(em, "\033[?%d;1S", first); /* No graphics. */
	else if (first || t->count > 1)
		return; /* An echoed answer must not be taken for another question. */
	else if (t->code == 'c')
		queries_reply(em, "\033[?62;22c");
	else if (t->code == SEQUENCE('>', 0, 'c'))
		queries_reply(em, "\033[>1;10;0c");
	else if (t->code == SEQUENCE('=', 0, 'c'))
		queries_reply(em, "\033P!|00000000\033\\");
	else if (t->code == SEQUENCE('>', 0, 'q'))
		queries_reply(em, "\033P>|bellglass " BELLGLASS_VERSION "\033\\");
	else if (t->code == SEQUENCE('?', 0, 'u') && token_param(t, 0, -1) < 0)
		queries_reply(em, "\033[?%uu", em->modes.kitty);
}

static void setting(struct emulator *em, const char *name)
{
	AUTO_BUF struct buf value = { 0 };

	if (!strcmp(name, "m"))
		style_describe(&em->pen, &value);
	else if (!strcmp(name, "r"))
		buf_printf(&value, "%d;%d", em->top + 1, em->bottom);
	else if (!strcmp(name, " q"))
		buf_printf(&value, "%u", em->modes.shape);
	if (value.len)
		queries_reply(em, "\033P1$r%s%s\033\\", value.data, name);
	else
		queries_reply(em, "\033P0$r\033\\");
}

/* XTGETTCAP, whose names and values are in hexadecimal. */
static void capability(struct emulator *em, const char *name)
{
	static const char *const known[][2] = {
		{ "544E", "787465726D2D323536636F6C6F72" }, /* TN: xterm-256color */
		{ "436F", "323536" },                       /* Co: 256 */
		{ "636F6C6F7273", "323536" },               /* colors: 256 */
		{ "524742", "38" },                         /* RGB: 8 */
	};

	for (size_t i = 0; i < COUNT(known); i++) {
		if (!strcasecmp(name, known[i][0])) {
			queries_reply(em, "\033P1+r%s=%s\033\\", known[i][0], known[i][1]);
			return;
		}
	}
	queries_reply(em, "\033P0+r\033\\");
}

void queries_dcs(struct emulator *em, const struct token *t)
{
	AUTO_STRV struct strv names = { 0 };

	if (text_starts(t->text, "$q"))
		setting(em, t->text + 2);
	else if (text_starts(t->text, "+q") && t->size < LIST_MAX)
		strv_split(&names, t->text + 2, ";");
	for (size_t i = 0; i < names.count; i++)
		capability(em, names.items[i]);
}

static void colour(struct emulator *em, int slot, const struct token *t)
{
	uint32_t rgb = em->colours[slot];

	if (slot < COLOUR_FOREGROUND)
		queries_reply(em, "\033]4;%d;", slot);
	else
		queries_reply(em, "\033]%d;", slot - COLOUR_FOREGROUND + 10);
	queries_reply(em, "rgb:%04x/%04x/%04x%s", (rgb >> 16 & 0xff) * 0x101,
		      (rgb >> 8 & 0xff) * 0x101, (rgb & 0xff) * 0x101,
		      t->code == ESC ? "\033\\" : "\a");
}

void queries_colour(struct emulator *em, int command, const char *rest, const struct token *t)
{
	AUTO_STRV struct strv words = { 0 };

	if (t->size < LIST_MAX)
		strv_split(&words, rest, ";");
	for (size_t i = 0; i < words.count; i++) {
		long slot = COLOUR_FOREGROUND + command - 10 + (long)i;

		if (command == 4)
			slot = i % 2 ? strtol(words.items[i - 1], NULL, 10) : -1;
		if (!strcmp(words.items[i], "?") && slot >= 0 &&
		    slot < (command == 4 ? COLOUR_FOREGROUND : COLOUR_SLOTS))
			colour(em, (int)slot, t);
	}
}
