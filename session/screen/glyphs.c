/*
 * Text. libvterm's widths are older than the C library's, and it knows no emoji sequences. So for
 * anything but ASCII it is given a stand-in of the right width, and the cell gets the real glyph.
 */
#include <sys/param.h>

#include "session/screen/emulator_private.h"

#define NARROW_STAND_IN "\xc3\xa9"
#define WIDE_STAND_IN "\xe6\x97\xa5"

/* A glyph that then lands in the first column has wrapped. */
static void note_column(struct emulator *em)
{
	if (em->next_col < 0)
		em->next_col = emulator_cursor(em).col;
}

/* Whether the text only fills cells from the cursor on, well clear of any wrap. */
static bool is_straight(const struct emulator *em, int col, size_t size)
{
	char set = em->charsets.sets[em->charsets.shifted];

	return (size_t)col + size + 1 < (size_t)em->cols && !(em->modes.on & MODE_INSERT) &&
	       (!set || set == 'B');
}

/* Most output is such text, and libvterm would take a third of the time to hand it back. */
void glyphs_ascii(struct emulator *em, const char *text, size_t size)
{
	struct point at = emulator_cursor(em);

	note_column(em);
	if (!is_straight(em, at.col, size)) {
		vt_write(em, text, size);
		return;
	}
	row_put_ascii(em->buffer->grid.at[at.row], at.col, text, (int)size, &em->pen);
	em->owed += (int)size;
	em->next_col = at.col + (int)size;
	em->last = (struct point){ at.row, em->next_col - 1 };
}

void glyphs_put(struct emulator *em, uint32_t glyph, int width)
{
	bool wide = width == 2 && em->cols > 1;
	const char *stand_in = wide ? WIDE_STAND_IN : NARROW_STAND_IN;

	/* Without wrapping there is nowhere for it to go, but libvterm would wrap all the same. */
	if (wide && !(em->modes.on & MODE_WRAP) && emulator_cursor(em).col == em->cols - 1)
		return;
	/* libvterm makes room for one column, whatever the width. */
	if (wide && em->modes.on & MODE_INSERT && em->next_col < em->cols)
		vt_csi(em, '@', 1, -1);
	note_column(em);
	em->glyph = glyph | (wide ? CELL_WIDE : 0);
	vt_write(em, stand_in, strlen(stand_in));
	em->glyph = 0;
}

/* The cell that was just written, unless the cursor has moved since. */
static struct cell *latest(struct emulator *em)
{
	return em->next_col > 0 ? &em->buffer->grid.at[em->last.row]->cells[em->last.col] : NULL;
}

static bool join(struct emulator *em, uint32_t c)
{
	struct cell *cell = latest(em);

	if (!cell)
		return false;

	struct cluster cluster = cell_cluster(em->symbols.clusters, cell->glyph);

	if (!cluster_takes(&cluster, c))
		return false;
	if (cluster.count < CLUSTER_MAX)
		cluster.chars[cluster.count++] = c;

	uint32_t glyph = symbols_glyph(&em->symbols, &cluster);

	if (cell->glyph & CELL_WIDE || cluster_width(&cluster) < 2) {
		cell->glyph = glyph | (cell->glyph & CELL_WIDE);
		return true;
	}
	/* It has grown, and may no longer fit the line: take it back and write it again. */
	cell->glyph = 0;
	vt_csi(em, 'G', em->last.col + 1, -1);
	if (em->modes.on & MODE_INSERT)
		vt_csi(em, 'P', 1, -1);
	glyphs_put(em, glyph, 2);
	return true;
}

void glyphs_char(struct emulator *em, uint32_t c)
{
	if (!cell_allows(c) || join(em, c))
		return;

	int width = cell_width(c);

	if (width)
		glyphs_put(em, c, width);
}

void glyphs_again(struct emulator *em, int count)
{
	const struct cell *cell = latest(em);
	uint32_t glyph = cell ? cell->glyph : 0;

	for (int i = 0; glyph & ~(uint32_t)CELL_WIDE && i < MIN(count, em->cols); i++)
		glyphs_put(em, glyph & ~(uint32_t)CELL_WIDE, glyph & CELL_WIDE ? 2 : 1);
}
