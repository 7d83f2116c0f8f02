#include "tui/term/paint_cells.h"

#include <sys/param.h>
#include <wchar.h>

#include "base/mem.h"
#include "tui/term/palette.h"
#include "tui/term/private.h"

struct brush {
	struct term *t;
	const struct painting *p;
	struct style given, style; /* As the cell has it, and as the terminal can. */
	attr_t attrs;
	short pair;
	bool fancy; /* The style is beyond ncurses. */
	cchar_t blank;
	cchar_t *line;
	int length;
};

static void dip(struct brush *b, const struct style *given)
{
	struct style *s = &b->style;

	b->given = *given;
	*s = palette_reduce(*given, term_colours(b->t));
	b->attrs = palette_attrs(s);
	b->pair = palette_pair(s);
	b->fancy = !b->t->info.modest &&
		   (s->link || s->attrs & (STYLE_STRIKE | STYLE_OVERLINE) ||
		    (s->attrs & STYLE_UNDERLINES) > (s->line ? 0 : STYLE_UNDERLINE));
	setcchar(&b->blank, L" ", b->attrs, b->pair, NULL);
}

/* For a terminal without UTF-8. */
static uint32_t in_ascii(uint32_t c)
{
	static const struct {
		const wchar_t *from;
		char to;
	} alike[] = {
		{ L"─━═╌┄–—", '-' },
		{ L"│┃║╎┆▌▏⎿", '|' },
		{ L"•●⏺◆✻✽✶✳✢·", '*' },
		{ L"❯›→▶⏵»", '>' },
		{ L"‹←◀«", '<' },
		{ L"‘’", '\'' },
		{ L"“”", '"' },
		{ L"✓✔↓", 'v' },
		{ L"✗✘×", 'x' },
		{ L"↑", '^' },
		{ L"…", '.' },
		{ L"\u00a0", ' ' },
	};

	for (size_t i = 0; c >= 0x80 && i < COUNT(alike); i++)
		if (wcschr(alike[i].from, (wchar_t)c))
			return (uint32_t)alike[i].to;
	return c < 0x80                    ? c
	       : c >= 0x2500 && c < 0x2580 ? '+'
	       : c >= 0x2580 && c < 0x25a0 ? '#'
					   : '?';
}

/* Cuts a cluster down to what this terminal draws within the cell. Says if ncurses can draw it. */
static bool fit(const struct term *t, struct cluster *c, int width)
{
	bool simple = c->count <= CCHARW_MAX;

	if (!t->utf8 || !cell_width(c->chars[0]) || cluster_width(c) > width)
		*c = (struct cluster){ 1, { t->utf8 ? REPLACEMENT : in_ascii(c->chars[0]) } };
	for (uint32_t i = 1; i < c->count; i++) {
		if ((c->chars[i] == JOINER && !t->detected.joins_emoji) ||
		    (cell_is_skin_tone(c->chars[i]) && !t->detected.joins_tones))
			c->count = i;
		else
			simple &= !cell_width(c->chars[i]) && c->chars[i] != JOINER &&
				  c->chars[i] != EMOJI_STYLE;
	}
	return simple && wcwidth((wchar_t)c->chars[0]) > 0;
}

static void add_glyph(struct brush *b, uint32_t glyph, int row, int col)
{
	struct cluster cluster = cell_cluster(b->p->frame->clusters, glyph);
	int width = glyph & CELL_WIDE ? 2 : 1;
	bool simple = glyph < 0x80 || fit(b->t, &cluster, width);
	wchar_t text[CCHARW_MAX + 1] = { 0 };
	cchar_t *cell = &b->line[b->length++];

	for (size_t i = 0; i < (simple ? cluster.count : 1); i++)
		text[i] = (wchar_t)cluster.chars[i];
	if (!simple && wcwidth(text[0]) < 1)
		text[0] = REPLACEMENT;
	setcchar(cell, text, b->attrs, b->pair, NULL);
	if (width == 2 && wcwidth(text[0]) == 1)
		b->line[b->length++] = b->blank;
	if (b->fancy || (!simple && !b->t->info.modest))
		overprint_add(&b->t->overprints,
			      (struct overprint){ row, col, width, *cell, b->style, cluster, 0 },
			      b->style.link ? b->p->frame->links[b->style.link - 1] : NULL);
}

static bool is_marked(const struct painting *p, int64_t row, int col)
{
	return p->marked && (row > p->from.row || (row == p->from.row && col >= p->from.col)) &&
	       (row < p->to.row || (row == p->to.row && col <= p->to.col));
}

static void paint_row(struct brush *b, int row)
{
	const struct painting *p = b->p;
	const struct frame_head *head = &p->frame->head;
	int from_row = row + p->skip.row, cols = MIN(p->area.cols, SCREEN_COLS_MAX);

	b->length = 0;
	for (int col = 0; col < cols; col++) {
		int from_col = col + p->skip.col;
		struct cell cell = { 0 };

		if (from_row < head->rows && from_col < head->cols)
			cell = p->frame->cells[from_row * head->cols + from_col];
		if (cell.glyph & (col == cols - 1 ? CELL_TAIL | CELL_WIDE : CELL_TAIL))
			cell.glyph = 0;
		if (is_marked(p, head->top + from_row, from_col) !=
		    !!(head->modes.on & MODE_REVERSE))
			cell.style.attrs ^= STYLE_REVERSE;
		if (!style_equal(&cell.style, &b->given))
			dip(b, &cell.style);
		if (cell.glyph)
			add_glyph(b, cell.glyph, p->area.top + row, p->area.left + col);
		else
			b->line[b->length++] = b->blank;
		col += cell.glyph & CELL_WIDE ? 1 : 0;
	}
	mvwadd_wchnstr(stdscr, p->area.top + row, p->area.left, b->line, b->length);
}

/* Goes up whenever cells that were painted may no longer look right. */
static unsigned era(const struct term *t)
{
	return 1 + t->repaints + palette_recycled();
}

static bool still_stands(const struct term *t, const struct painting *p, const struct painted *last)
{
	const struct frame_head *head = &p->frame->head;

	return last->era == era(t) && !p->marked && !last->as.marked &&
	       !memcmp(&p->area, &last->as.area, sizeof p->area) &&
	       !memcmp(&p->skip, &last->as.skip, sizeof p->skip) && head->rows == last->head.rows &&
	       head->cols == last->head.cols &&
	       !((head->modes.on ^ last->head.modes.on) & MODE_REVERSE);
}

void paint_frame(struct term *t, const struct painting *p, struct painted *last)
{
	AUTO_FREE cchar_t *line = xcalloc((size_t)MAX(p->area.cols, 1), sizeof *line);
	struct brush b = { .t = t, .p = p, .line = line };
	const struct frame *f = p->frame;
	bool stands = still_stands(t, p, last);

	last->era = era(t);
	dip(&b, &(struct style){ 0 });
	wattr_set(stdscr, A_NORMAL, 0, NULL);
	for (int row = 0; row < p->area.rows; row++) {
		int from = row + p->skip.row;
		bool inside = from < f->head.rows;
		size_t overprints = t->overprints.count;

		if (!stands ||
		    (inside && (f->rows[from].changed > last->serial || last->overprinted[from])))
			paint_row(&b, row);
		if (inside)
			last->overprinted[from] = t->overprints.count > overprints;
	}
	last->as = *p;
	last->head = f->head;
	last->serial = f->serial;
}
