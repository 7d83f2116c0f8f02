/* Output that draws an emulator's state on a new one of the same size. */
#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/screen/emulator_private.h"

struct replay {
	const struct emulator *em;
	struct buf *out;
	struct style pen;
};

static void set_pen(struct replay *r, const struct style *style)
{
	const char *uri = style->link ? symbols_uri(&r->em->symbols, style->link) : NULL;

	if (style_equal(style, &r->pen))
		return;
	buf_puts(r->out, "\033[");
	style_describe(style, r->out);
	buf_putc(r->out, 'm');
	if (style->link != r->pen.link)
		buf_printf(r->out, "\033]8;;%s\033\\", uri ? uri : "");
	r->pen = *style;
}

static void add_cells(struct replay *r, const struct row *row, int from, int to)
{
	for (int col = from; col < to; col++) {
		const struct cell *cell = col < row->used ? &row->cells[col] : &(struct cell){ 0 };
		struct cluster cluster = cell_cluster(r->em->symbols.clusters, cell->glyph);

		if (cell->glyph & CELL_TAIL)
			continue;
		set_pen(r, &cell->style);
		for (size_t i = 0; i < cluster.count; i++)
			text_encode(r->out, cluster.chars[i]);
	}
}

/* A row wraps only if it is full and something follows. */
static void add_row(struct replay *r, const struct row *row, bool last)
{
	bool wraps = row->wrapped && !last;

	add_cells(r, row, 0, wraps ? r->em->cols : row->used);
	if (last)
		return;
	set_pen(r, &(struct style){ 0 });
	buf_puts(r->out, wraps ? " \r\033[K" : "\r\n");
}

static void add_grid(struct replay *r, const struct grid *grid)
{
	for (int row = 0; row < grid->rows; row++)
		add_row(r, grid->at[row], row == grid->rows - 1);
}

static void move(struct replay *r, struct point to)
{
	buf_printf(r->out, "\033[%d;%dH", to.row + 1, to.col + 1);
}

static void add_saved_cursor(struct replay *r, const struct saved_cursor *saved)
{
	move(r, saved->at);
	set_pen(r, &saved->pen);
	buf_puts(r->out, "\0337");
}

static void add_cursor(struct replay *r)
{
	const struct emulator *em = r->em;
	const struct charsets *sets = &em->charsets;
	struct point at = emulator_cursor(em);
	const struct row *row = em->buffer->grid.at[at.row];
	bool origin = em->modes.on & MODE_ORIGIN, pending = em->next_col == em->cols;

	buf_printf(r->out, "\033[%d;%dr%s", em->top + 1, em->bottom, origin ? "\033[?6h" : "");
	at.row -= origin ? em->top : 0;
	/* Only writing the last glyph again makes a wrap pending. */
	if (pending)
		at.col = em->cols - (row->cells[em->cols - 1].glyph & CELL_TAIL ? 2 : 1);
	move(r, at);
	add_cells(r, row, at.col, pending ? em->cols : 0);
	set_pen(r, &em->pen);
	for (int i = 0; i < 4; i++)
		if (sets->sets[i])
			buf_printf(r->out, "\033%c%c", '(' + i, sets->sets[i]);
	buf_puts(r->out, (const char *[]){ "", "\016", "\033n", "\033o" }[sets->shifted]);
}

static void add_modes(struct replay *r)
{
	const struct emulator *em = r->em;
	uint32_t on = em->modes.on;

	buf_printf(r->out, "\033[?25%c\033[?7%c\033[?5%c\033[4%c\033[%d q",
		   on & MODE_CURSOR ? 'h' : 'l', on & MODE_WRAP ? 'h' : 'l',
		   on & MODE_REVERSE ? 'h' : 'l', on & MODE_INSERT ? 'h' : 'l', em->modes.shape);
	emulator_describe_modes(em, r->out);
	if (em->effects[EFFECT_TITLE].text)
		buf_printf(r->out, "\033]2;%s\033\\", em->effects[EFFECT_TITLE].text);
}

/* False if it is more than `most` bytes. */
static bool add_history(struct replay *r, int64_t from, size_t most)
{
	AUTO_FREE struct row *scratch = row_new(r->em->cols);

	for (int64_t n = from; n < scrollback_end(&r->em->history) && r->out->len <= most; n++)
		add_row(r, emulator_row(r->em, n, scratch), false);
	return r->out->len <= most;
}

void emulator_replay(const struct emulator *em, size_t history_max, struct buf *out)
{
	struct replay r = { em, out, { 0 } };
	int64_t end = scrollback_end(&em->history);

	for (int64_t from = em->history.first; !add_history(&r, from, history_max);
	     from += (end - from + 3) / 4) {
		buf_resize(out, 0);
		r.pen = (struct style){ 0 };
	}
	add_grid(&r, &em->buffers[0].grid);
	add_saved_cursor(&r, &em->buffers[0].saved);
	if (em->buffer != em->buffers) {
		buf_puts(out, "\033[?1049h\033[H");
		add_grid(&r, &em->buffer->grid);
		add_saved_cursor(&r, &em->buffer->saved);
	}
	add_cursor(&r);
	add_modes(&r);
}
