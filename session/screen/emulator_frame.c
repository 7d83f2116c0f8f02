/* Writes the emulator's cells into a viewer's frame. */
#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/cells/frame.h"
#include "session/screen/emulator.h"

struct writer {
	struct shared_frame *shared;
	const struct symbols *symbols;
	uint32_t clusters, links;
	uint16_t link_numbers[FRAME_LINKS];
	bool wrapped[SCREEN_ROWS_MAX];
};

static uint32_t export_cluster(struct writer *w, uint32_t glyph)
{
	struct cluster cluster = cell_cluster(w->symbols->clusters, glyph);

	if (w->clusters == FRAME_CLUSTERS)
		return (glyph & CELL_WIDE) | cluster.chars[0];
	w->shared->clusters[w->clusters] = cluster;
	return (glyph & CELL_WIDE) | CELL_CLUSTER | w->clusters++;
}

static uint16_t add_link(struct writer *w, const char *uri, uint16_t number)
{
	if (!uri || w->links == FRAME_LINKS)
		return 0;
	text_copy(w->shared->links[w->links], LINK_MAX_SIZE, uri);
	w->link_numbers[w->links++] = number;
	return (uint16_t)w->links;
}

static uint16_t export_link(struct writer *w, uint16_t link)
{
	for (uint32_t i = w->links; i > 0; i--)
		if (w->link_numbers[i - 1] == link)
			return (uint16_t)i;
	return add_link(w, symbols_uri(w->symbols, link), link);
}

static void write_row(struct writer *w, const struct row *row, int index, int cols)
{
	struct cell *out = &w->shared->cells[(size_t)index * (size_t)cols];
	uint16_t *blank = &w->shared->blank[index];

	memcpy(out, row->cells, (size_t)MAX(row->used, cols - *blank) * sizeof *out);
	*blank = (uint16_t)(cols - row->used);
	for (int col = 0; col < row->used; col++) {
		const struct cell *cell = &row->cells[col];

		if (cell->glyph & CELL_CLUSTER)
			out[col].glyph = export_cluster(w, cell->glyph);
		if (cell->style.link)
			out[col].style.link = export_link(w, cell->style.link);
	}
}

static bool is_in_address(const struct cell *cell)
{
	return cell->glyph > ' ' && cell->glyph < 0x7f && !cell->style.link &&
	       !strchr("<>\"'`()[]", (int)cell->glyph);
}

/* Links the word that crosses the end of a row, if it is an address. Returns its last row. */
static int link_wrapped_word(struct writer *w, int row, int rows, int cols)
{
	struct cell *cells = w->shared->cells;
	int edge = (row + 1) * cols, start = edge, size = 0;
	char uri[LINK_MAX_SIZE] = "";

	while (start > edge - cols && is_in_address(&cells[start - 1]))
		start--;
	for (; is_in_address(&cells[start + size]); size++) {
		int next = start + size + 1;

		uri[size] = (char)cells[start + size].glyph;
		if (next % cols == 0 && !w->wrapped[next / cols - 1]) {
			size++;
			break;
		}
		if (next == rows * cols || size == LINK_MAX_SIZE - 2)
			return next / cols; /* Its end is out of sight. */
	}
	while (size && strchr(".,;:!?", uri[size - 1]))
		uri[--size] = '\0';

	uint16_t link = start + size > edge && cell_allows_link(uri) ? add_link(w, uri, 0) : 0;

	for (int i = 0; i < size; i++)
		cells[start + i].style.link = link;
	return (start + size) / cols;
}

/* Terminals find addresses in plain text by themselves, but not across a pane's border. */
static void link_wrapped_addresses(struct writer *w, int rows, int cols)
{
	for (int row = 0; row < rows - 1;) {
		int reached = w->wrapped[row] ? link_wrapped_word(w, row, rows, cols) : row;

		row = MAX(reached, row + 1);
	}
}

void emulator_write_frame(const struct emulator *em, int64_t top, struct shared_frame *shared)
{
	struct writer w = { .shared = shared, .symbols = &em->symbols };
	AUTO_FREE struct row *scratch = row_new(em->cols);
	struct point cursor = emulator_cursor(em);
	int64_t live = scrollback_end(&em->history);

	if (shared->head.cols != em->cols)
		memset(shared->blank, 0, sizeof shared->blank);
	top = top < 0 ? live : MIN(MAX(top, em->history.first), live);
	for (int i = 0; i < em->rows; i++) {
		const struct row *row = emulator_row(em, top + i, scratch);

		write_row(&w, row, i, em->cols);
		w.wrapped[i] = row->wrapped;
	}
	link_wrapped_addresses(&w, em->rows, em->cols);
	shared->head = (struct frame_head){
		.rows = em->rows,
		.cols = em->cols,
		.cursor_row = cursor.row,
		.cursor_col = cursor.col,
		.first = em->history.first,
		.top = top,
		.live = live,
		.epoch = em->epoch,
		.clusters = w.clusters,
		.links = w.links,
		.modes = em->modes,
	};
}
