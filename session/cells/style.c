#include "session/cells/style.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/cells/lexer.h"

static const struct {
	uint16_t bit;
	int on, off;
} switches[] = {
	{ STYLE_BOLD, 1, 22 },   { STYLE_FAINT, 2, 22 },     { STYLE_ITALIC, 3, 23 },
	{ STYLE_BLINK, 5, 25 },  { STYLE_REVERSE, 7, 27 },   { STYLE_HIDDEN, 8, 28 },
	{ STYLE_STRIKE, 9, 29 }, { STYLE_OVERLINE, 53, 55 },
};

static uint32_t cube_level(unsigned step)
{
	return step ? 55 + 40 * step : 0;
}

uint32_t style_palette(unsigned index)
{
	static const uint32_t basic[16] = {
		0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5,
		0x7f7f7f, 0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
	};

	if (index < 16)
		return basic[index];
	if (index >= 232)
		return (8 + 10 * (index - 232)) * 0x010101;
	index -= 16;
	return cube_level(index / 36) << 16 | cube_level(index / 6 % 6) << 8 |
	       cube_level(index % 6);
}

static uint32_t byte_param(const struct token *t, size_t index)
{
	return (uint32_t)token_param(t, index, 0) & 0xff;
}

/* Reads the colour after a 38, 48 or 58 at `at`, which has `subs` parameters joined by colons. */
static size_t extended_colour(uint32_t *colour, const struct token *t, size_t at, size_t subs)
{
	int space = token_param(t, at + 1, 0);
	size_t red = at + (subs >= 5 ? 3 : 2);

	if (space == 5 && at + 2 < t->count)
		*colour = COLOUR_INDEX(byte_param(t, at + 2));
	else if (space == 2 && red + 2 < t->count)
		*colour = COLOUR_RGB(byte_param(t, red) << 16 | byte_param(t, red + 1) << 8 |
				     byte_param(t, red + 2));
	return subs ? subs : space == 2 ? 4 : 2;
}

static void underline(struct style *style, int kind)
{
	if (kind <= 5)
		style->attrs =
			(uint16_t)((style->attrs & ~STYLE_UNDERLINES) | kind * STYLE_UNDERLINE);
}

static void apply_simple(struct style *style, int code)
{
	if (code == 0)
		*style = (struct style){ .link = style->link };
	else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97))
		style->fg = COLOUR_INDEX(code % 10 + (code >= 90 ? 8 : 0));
	else if ((code >= 40 && code <= 47) || (code >= 100 && code <= 107))
		style->bg = COLOUR_INDEX(code % 10 + (code >= 100 ? 8 : 0));
	else if (code == 39)
		style->fg = 0;
	else if (code == 49)
		style->bg = 0;
	else if (code == 59)
		style->line = 0;
	else if (code == 21 || code == 24)
		underline(style, code == 21 ? 2 : 0);
	else
		for (size_t i = 0; i < COUNT(switches); i++) {
			if (code == switches[i].on)
				style->attrs |= switches[i].bit;
			if (code == switches[i].off)
				style->attrs &= (uint16_t)~switches[i].bit;
		}
}

void style_apply(struct style *style, const struct token *sgr)
{
	for (size_t i = 0; i < sgr->count; i++) {
		int code = token_param(sgr, i, 0);
		size_t subs = 0;

		while (token_follows_colon(sgr, i + subs + 1))
			subs++;
		if (code == 38)
			subs = extended_colour(&style->fg, sgr, i, subs);
		else if (code == 48)
			subs = extended_colour(&style->bg, sgr, i, subs);
		else if (code == 58)
			subs = extended_colour(&style->line, sgr, i, subs);
		else if (code == 4)
			underline(style, subs ? token_param(sgr, i + 1, 0) : 1);
		else
			apply_simple(style, code);
		i += subs;
	}
}

/* base is 30, 40 or 50. An underline's colour has colons, so that it is ignored where unknown. */
static void describe_colour(uint32_t colour, unsigned base, struct buf *out)
{
	unsigned low = colour & 0xff, green = colour >> 8 & 0xff, red = colour >> 16 & 0xff;

	if (!colour)
		return;
	if (colour & COLOUR_IS_RGB && base == 50)
		buf_printf(out, ";58:2::%u:%u:%u", red, green, low);
	else if (colour & COLOUR_IS_RGB)
		buf_printf(out, ";%u;2;%u;%u;%u", base + 8, red, green, low);
	else if (base == 50)
		buf_printf(out, ";58:5:%u", low);
	else if (low >= 16)
		buf_printf(out, ";%u;5;%u", base + 8, low);
	else
		buf_printf(out, ";%u", base + low % 8 + (low >= 8 ? 60 : 0));
}

void style_describe(const struct style *style, struct buf *out)
{
	int kind = (style->attrs & STYLE_UNDERLINES) / STYLE_UNDERLINE;

	buf_putc(out, '0');
	for (size_t i = 0; i < COUNT(switches); i++)
		if (style->attrs & switches[i].bit)
			buf_printf(out, ";%d", switches[i].on);
	if (kind == 1)
		buf_puts(out, ";4");
	else if (kind)
		buf_printf(out, ";4:%d", kind);
	describe_colour(style->fg, 30, out);
	describe_colour(style->bg, 40, out);
	describe_colour(style->line, 50, out);
}

static size_t hex_digits(const char *text)
{
	size_t n = 0;

	while (isxdigit((unsigned char)text[n]))
		n++;
	return n;
}

uint32_t style_parse_colour(const char *text)
{
	uint32_t rgb = 0;

	if (text[0] == '#' && hex_digits(text + 1) == 6)
		return COLOUR_RGB(strtoul(text + 1, NULL, 16) & COLOUR_VALUE);
	if (!text_starts(text, "rgb:") && !text_starts(text, "rgba:"))
		return 0;
	text = strchr(text, ':');
	for (int i = 0; i < 3; i++) {
		size_t digits = *text == (i ? '/' : ':') ? hex_digits(text + 1) : 0;

		if (digits < 1 || digits > 4)
			return 0;

		unsigned long most = (1UL << 4 * digits) - 1;
		unsigned long value = strtoul(text + 1, NULL, 16) & most;

		rgb = rgb << 8 | (uint32_t)((value * 255 + most / 2) / most);
		text += digits + 1;
	}
	return COLOUR_RGB(rgb);
}

bool style_is_light(uint32_t rgb)
{
	return 299 * (rgb >> 16 & 0xff) + 587 * (rgb >> 8 & 0xff) + 114 * (rgb & 0xff) > 127500;
}
