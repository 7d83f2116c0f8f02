#include "tui/widgets/paint.h"

#include <wchar.h>

#include "session/highlight/messages.h"
#include "tui/term/term.h"

#define C(n) COLOUR_INDEX(n)

/* Text takes the user's own sixteen colours where they are legible on either background. */
static const struct look {
	struct style dark, light; /* With 256 colours or more. */
	struct style basic;
	uint16_t mono;
} looks[TONES] = {
	[TONE_DIM] = { { .fg = C(245) }, { .fg = C(242) }, { .attrs = STYLE_FAINT }, STYLE_FAINT },
	[TONE_BOLD] = { { .attrs = STYLE_BOLD },
			{ .attrs = STYLE_BOLD },
			{ .attrs = STYLE_BOLD },
			STYLE_BOLD },
	[TONE_KEY] = { { .fg = C(81), .attrs = STYLE_BOLD },
		       { .fg = C(25), .attrs = STYLE_BOLD },
		       { .fg = C(6), .attrs = STYLE_BOLD },
		       STYLE_BOLD },
	[TONE_ACCENT] = { { .fg = C(74) }, { .fg = C(25) }, { .fg = C(6) }, 0 },
	[TONE_GOOD] = { { .fg = C(2) }, { .fg = C(28) }, { .fg = C(2) }, 0 },
	[TONE_BAD] = { { .fg = C(203) }, { .fg = C(160) }, { .fg = C(1) }, 0 },
	[TONE_WARN] = { { .fg = C(214) }, { .fg = C(130) }, { .fg = C(3) }, STYLE_BOLD },
	[TONE_ALARM] = { { .fg = C(231), .bg = C(160), .attrs = STYLE_BOLD },
			 { .fg = C(231), .bg = C(160), .attrs = STYLE_BOLD },
			 { .fg = C(7), .bg = C(1), .attrs = STYLE_BOLD },
			 STYLE_BOLD | STYLE_REVERSE },
	[TONE_ASK] = { { .fg = C(16), .bg = C(214), .attrs = STYLE_BOLD },
		       { .fg = C(16), .bg = C(220), .attrs = STYLE_BOLD },
		       { .fg = C(0), .bg = C(3) },
		       STYLE_BOLD | STYLE_REVERSE },
	[TONE_BADGE] = { { .fg = C(16), .bg = C(74), .attrs = STYLE_BOLD },
			 { .fg = C(231), .bg = C(25), .attrs = STYLE_BOLD },
			 { .fg = C(0), .bg = C(6) },
			 STYLE_REVERSE },
	[TONE_BORDER] = { { .fg = C(240) }, { .fg = C(248) }, { .attrs = STYLE_FAINT }, 0 },
	[TONE_ADDED] = { { .fg = C(114) }, { .fg = C(28) }, { .fg = C(2) }, 0 },
	[TONE_REMOVED] = { { .fg = C(210) }, { .fg = C(124) }, { .fg = C(1) }, 0 },
	[TONE_ADDED_LINE] = { { .fg = C(194), .bg = C(22) },
			      { .fg = C(22), .bg = C(194) },
			      { .fg = C(2) },
			      0 },
	[TONE_REMOVED_LINE] = { { .fg = C(224), .bg = C(52) },
				{ .fg = C(88), .bg = C(224) },
				{ .fg = C(1) },
				0 },
	[TONE_ADDED_WORD] = { { .fg = C(231), .bg = C(28), .attrs = STYLE_BOLD },
			      { .fg = C(22), .bg = C(120), .attrs = STYLE_BOLD },
			      { .fg = C(2), .attrs = STYLE_REVERSE },
			      STYLE_UNDERLINE },
	[TONE_REMOVED_WORD] = { { .fg = C(231), .bg = C(124), .attrs = STYLE_BOLD },
				{ .fg = C(88), .bg = C(217), .attrs = STYLE_BOLD },
				{ .fg = C(1), .attrs = STYLE_REVERSE },
				STYLE_UNDERLINE },
	[TONE_MATCH] = { { .fg = C(16), .bg = C(228) },
			 { .fg = C(16), .bg = C(228) },
			 { .fg = C(0), .bg = C(3) },
			 STYLE_REVERSE },
};

/* Dark, then light. Each can be read on an added line too. */
static const uint8_t inks[INKS][2] = {
	[INK_KEYWORD] = { 219, 90 }, [INK_STRING] = { 222, 94 }, [INK_COMMENT] = { 249, 241 },
	[INK_NUMBER] = { 216, 124 }, [INK_NAME] = { 153, 25 },   [INK_TYPE] = { 123, 24 },
};

static struct style style_of(const struct paint *p, enum tone tone, bool selected)
{
	const struct look *look = &looks[tone];
	int colours = term_colours(p->term);

	if (colours < 256) {
		struct style style = colours ? look->basic : (struct style){ .attrs = look->mono };

		style.attrs |= selected ? STYLE_BOLD : 0;
		return style;
	}

	struct style style = p->light ? look->light : look->dark;

	/* Both colours, so that the row can be read even if the background was guessed wrong. */
	if (selected && !style.bg) {
		style.bg = C(p->light ? 254 : 237);
		style.fg = style.fg ? style.fg : C(p->light ? 16 : 255);
	}
	return style;
}

/* A changed word or a match keeps its own colours. */
static struct style style_of_glyph(const struct paint *p, const struct glyph *g, bool selected)
{
	struct style style = style_of(p, g->tone, selected);

	if (g->ink && (g->tone == TONE_PLAIN || g->tone == TONE_ADDED_LINE))
		style.fg = C(inks[g->ink][p->light]);
	return style;
}

static wchar_t stand_in(const struct paint *p, uint32_t c)
{
	static const wchar_t fancy[] = L"─│┌┐└┘├┤┬┴┼✓✗·…×→▌●↑↓", plain[] = L"-|++++++++++x|~x>>*^v";

	if (c < 0x80 || (term_utf8(p->term) && wcwidth((wchar_t)c) >= 0))
		return (wchar_t)c;

	const wchar_t *at = wcschr(fancy, (wchar_t)c);

	return at ? plain[at - fancy] : L'?';
}

static void put(const struct paint *p, int row, int col, const struct line *l, bool selected)
{
	if (wmove(stdscr, row, col) == ERR)
		return;
	for (size_t i = 0; i < l->count; i++) {
		const struct glyph *g = &l->glyphs[i];
		wchar_t c = stand_in(p, g->c);

		if (!i || g->tone != g[-1].tone || g->ink != g[-1].ink)
			term_style(p->term, stdscr, style_of_glyph(p, g, selected));
		/* A leading combining mark would attach itself to the border. */
		if (g->width || i > 0)
			waddnwstr(stdscr, &c, 1);
	}
}

void paint_line(const struct paint *p, int row, int col, int cols, struct line *l)
{
	line_clip(l, MIN(cols, COLS - col));
	put(p, row, col, l, false);
	line_free(l);
}

void paint_row(const struct paint *p, struct rect area, int index, struct line *l, bool selected)
{
	AUTO_LINE struct line row = { 0 };

	line_add(&row, TONE_ACCENT, selected ? "▌" : " ");
	line_clip(l, paint_row_width(area));
	line_join(&row, l);
	line_fit(&row, area.cols);
	if (index >= 0 && index < area.rows)
		put(p, area.top + index, area.left, &row, selected);
}

enum { ARM_UP = 1, ARM_DOWN = 2, ARM_LEFT = 4, ARM_RIGHT = 8 };

/* The directions in which a frame's border leaves a cell. */
static unsigned arms_of(struct rect r, int row, int col)
{
	int bottom = r.top + r.rows - 1, right = r.left + r.cols - 1;
	unsigned arms = 0;

	if (!rect_has(r, row, col))
		return 0;
	if (col == r.left || col == right)
		arms |= (row > r.top ? ARM_UP : 0U) | (row < bottom ? ARM_DOWN : 0U);
	if (row == r.top || row == bottom)
		arms |= (col > r.left ? ARM_LEFT : 0U) | (col < right ? ARM_RIGHT : 0U);
	return arms;
}

static void put_joint(const struct paint *p, const struct rect *frames, size_t count, int row,
		      int col)
{
	static const wchar_t joints[] = L" │││─┘┐┤─└┌├─┴┬┼";
	unsigned arms = 0;

	for (size_t i = 0; i < count; i++)
		arms |= arms_of(frames[i], row, col);

	wchar_t c = stand_in(p, (uint32_t)joints[arms]);

	if (wmove(stdscr, row, col) != ERR)
		waddnwstr(stdscr, &c, 1);
}

void paint_frames(const struct paint *p, const struct rect *frames, size_t count)
{
	term_style(p->term, stdscr, style_of(p, TONE_BORDER, false));
	for (const struct rect *r = frames; r < frames + count; r++) {
		for (int y = 0; y < r->rows; y++) {
			int step = y == 0 || y == r->rows - 1 ? 1 : MAX(r->cols - 1, 1);

			for (int x = 0; x < r->cols; x += step)
				put_joint(p, frames, count, r->top + y, r->left + x);
		}
	}
}

/* Puts a space each side of l, in the tone of its text so that a badge keeps its margins. */
static void put_padded(const struct paint *p, int row, int col, struct line *l)
{
	AUTO_LINE struct line padded = { 0 };

	if (!l->count)
		return;

	enum tone last = l->glyphs[l->count - 1].tone;

	line_add(&padded, l->glyphs[0].tone, " ");
	line_join(&padded, l);
	line_add(&padded, last, " ");
	put(p, row, col, &padded, false);
}

void paint_caption(const struct paint *p, struct rect frame, struct line *left, struct line *right)
{
	int room = frame.cols - 4;

	if (right && right->count) {
		line_clip(right, MAX(room - (left->count ? MIN(left->width + 3, room / 3) : 0), 0));
		room -= right->width + 2;
		put_padded(p, frame.top, frame.left + frame.cols - 3 - right->width, right);
	}
	line_clip(left, room);
	put_padded(p, frame.top, frame.left + 1, left);
	line_free(left);
	if (right)
		line_free(right);
}

void paint_title(const struct paint *p, struct rect frame, const char *title, struct line *right,
		 bool focused)
{
	struct line left = { 0 };

	line_add(&left, focused ? TONE_BADGE : TONE_BOLD, title);
	paint_caption(p, frame, &left, right);
}
