#include "tui/term/palette.h"

#include <limits.h>
#include <sys/param.h>

#include "base/mem.h"
#include "tui/term/terminfo.h"

static int distance(uint32_t a, uint32_t b)
{
	int sum = 0;

	for (int shift = 0; shift < 24; shift += 8) {
		int apart = (int)(a >> shift & 0xff) - (int)(b >> shift & 0xff);

		sum += apart * apart;
	}
	return sum;
}

static unsigned cube_step(uint32_t level)
{
	return level < 48 ? 0 : level < 115 ? 1 : (level - 35) / 40;
}

/* The first sixteen are passed over, because users change them. */
static unsigned nearest_of_256(uint32_t rgb)
{
	uint32_t red = rgb >> 16, green = rgb >> 8 & 0xff, blue = rgb & 0xff;
	uint32_t mean = (red + green + blue) / 3;
	unsigned cube = 16 + 36 * cube_step(red) + 6 * cube_step(green) + cube_step(blue);
	unsigned grey = 232 + (mean < 3 ? 0 : mean > 238 ? 23 : (mean - 3) / 10);

	return distance(rgb, style_palette(grey)) < distance(rgb, style_palette(cube)) ? grey
										       : cube;
}

/* By hue rather than by distance, which would turn every pastel grey. */
static unsigned nearest_of_16(uint32_t rgb)
{
	uint32_t red = rgb >> 16, green = rgb >> 8 & 0xff, blue = rgb & 0xff;
	uint32_t most = MAX(red, MAX(green, blue)), least = MIN(red, MIN(green, blue));
	uint32_t middle = (most + least) / 2;

	if (most - least < 40)
		return middle < 64 ? 0 : middle < 176 ? 8 : middle < 240 ? 7 : 15;
	return (red > middle ? 1U : 0) | (green > middle ? 2U : 0) | (blue > middle ? 4U : 0) |
	       (most > 230 ? 8U : 0);
}

static uint32_t reduce(uint32_t colour, int colours)
{
	uint32_t value = colour & COLOUR_VALUE;

	if (!colour || !colours)
		return 0;
	if (colours == TRUECOLOUR || (colour & COLOUR_IS_INDEX && value < (uint32_t)colours))
		return colour;
	if (colours == 256)
		return COLOUR_INDEX(nearest_of_256(value));
	if (colour & COLOUR_IS_RGB || value >= 16)
		value = nearest_of_16(colour & COLOUR_IS_RGB ? value : style_palette(value));
	/* Dark grey must not become black, which is most likely the background. */
	return COLOUR_INDEX(colours >= 16 ? value : value == 8 ? 7 : value % 8);
}

struct style palette_reduce(struct style style, int colours)
{
	bool differed = style.fg != style.bg;

	style.fg = reduce(style.fg, colours);
	style.bg = reduce(style.bg, colours);
	if (differed && style.fg == style.bg)
		style.bg = 0;
	/* Terminals that have 24 bits also have, or can skip, the newer underlines. */
	if (colours != TRUECOLOUR) {
		style.line = 0;
		if (style.attrs & STYLE_UNDERLINES)
			style.attrs =
				(uint16_t)((style.attrs & ~STYLE_UNDERLINES) | STYLE_UNDERLINE);
	}
	return style;
}

attr_t palette_attrs(const struct style *style)
{
	static const struct {
		uint16_t ours;
		attr_t theirs;
	} attrs[] = {
		{ STYLE_BOLD, A_BOLD },       { STYLE_FAINT, A_DIM },
		{ STYLE_ITALIC, A_ITALIC },   { STYLE_BLINK, A_BLINK },
		{ STYLE_REVERSE, A_REVERSE }, { STYLE_UNDERLINES, A_UNDERLINE },
		{ STYLE_HIDDEN, A_INVIS },
	};
	attr_t all = A_NORMAL;

	for (size_t i = 0; i < COUNT(attrs); i++)
		if (style->attrs & attrs[i].ours)
			all |= attrs[i].theirs;
	return all;
}

static int number_of(uint32_t colour)
{
	int value = (int)(colour & COLOUR_VALUE);

	return !colour ? -1 : colour & COLOUR_IS_RGB ? DIRECT_RGB | value : value;
}

static unsigned allocated; /* Like ncurses' own table of pairs, it is the process's. */

short palette_pair(const struct style *style)
{
	int fg = number_of(style->fg), bg = number_of(style->bg);
	int pair = style->fg || style->bg ? find_pair(fg, bg) : 0;

	if (pair < 0) {
		pair = alloc_pair(fg, bg);
		allocated++;
	}
	return (short)(pair > 0 && pair <= SHRT_MAX ? pair : 0);
}

unsigned palette_recycled(void)
{
	return allocated < (unsigned)COLOR_PAIRS ? 0 : allocated;
}
