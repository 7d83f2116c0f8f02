/* How a cell looks. All zero is the terminal's default. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct buf;
struct token;

/* A colour is 0 for the default, an entry of the 256-colour palette, or 24 bits. */
enum { COLOUR_IS_INDEX = 1 << 24, COLOUR_IS_RGB = 2 << 24, COLOUR_VALUE = 0xffffff };
#define COLOUR_INDEX(n) ((uint32_t)COLOUR_IS_INDEX | (uint32_t)(n))
#define COLOUR_RGB(rrggbb) ((uint32_t)COLOUR_IS_RGB | (uint32_t)(rrggbb))

/* The colours that a terminal can be asked for. The palette's have their own numbers. */
enum { COLOUR_FOREGROUND = 256, COLOUR_BACKGROUND, COLOUR_CURSOR, COLOUR_SLOTS };

enum {
	STYLE_BOLD = 1 << 0,
	STYLE_FAINT = 1 << 1,
	STYLE_ITALIC = 1 << 2,
	STYLE_BLINK = 1 << 3,
	STYLE_REVERSE = 1 << 4,
	STYLE_HIDDEN = 1 << 5,
	STYLE_STRIKE = 1 << 6,
	STYLE_OVERLINE = 1 << 7,
	/* A number: 1 single, 2 double, 3 curly, 4 dotted, 5 dashed. */
	STYLE_UNDERLINE = 1 << 8,
	STYLE_UNDERLINES = 7 << 8,
};

struct style {
	uint32_t fg, bg;
	uint32_t line; /* The underline's colour. */
	uint16_t attrs;
	uint16_t link; /* A hyperlink's number, or 0. */
};

/* The 24-bit value that xterm gives a palette entry. */
uint32_t style_palette(unsigned index);

static inline bool style_equal(const struct style *a, const struct style *b)
{
	return memcmp(a, b, sizeof *a) == 0;
}

/* Applies an SGR sequence. */
void style_apply(struct style *style, const struct token *sgr);

/* Appends the SGR parameters that give this style, whatever came before: "0;1;31". */
void style_describe(const struct style *style, struct buf *out);

/* Reads X11's "rgb:rr/gg/bb", with one to four digits each, or "#rrggbb". Returns 0 if neither. */
uint32_t style_parse_colour(const char *text);
bool style_is_light(uint32_t rgb);
