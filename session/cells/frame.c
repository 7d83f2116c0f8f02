#include "session/cells/frame.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/cells/lexer.h"

#define ROW_NUMBER_MAX (INT64_C(1) << 52)
enum { HISTORY_ROWS_MAX = 1 << 30 };

int frame_create(struct err *e)
{
	AUTO_FD int fd = memfd_create("bellglass-frame", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || ftruncate(fd, sizeof(struct shared_frame)) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return err_set(e, errno, "make shared memory for the screen");
	return fd_take(&fd);
}

struct shared_frame *frame_map(int fd, bool writable)
{
	void *at = mmap(NULL, sizeof(struct shared_frame), PROT_READ | (writable ? PROT_WRITE : 0),
			MAP_SHARED, fd, 0);

	return at == MAP_FAILED ? NULL : at;
}

void frame_unmap(struct shared_frame *shared)
{
	if (shared)
		munmap(shared, sizeof *shared);
}

/* The fence keeps the compiler from going back to the shared bytes after the copy is checked. */
static void snapshot(void *to, const void *shared, size_t size)
{
	memcpy(to, shared, size);
	atomic_signal_fence(memory_order_seq_cst);
}

static void check_head(struct frame_head *h)
{
	h->rows = MIN(MAX(h->rows, 1), SCREEN_ROWS_MAX);
	h->cols = MIN(MAX(h->cols, 1), SCREEN_COLS_MAX);
	h->cursor_row = MIN(MAX(h->cursor_row, 0), h->rows - 1);
	h->cursor_col = MIN(MAX(h->cursor_col, 0), h->cols - 1);
	h->first = MIN(MAX(h->first, 0), ROW_NUMBER_MAX);
	h->live = MIN(MAX(h->live, h->first), h->first + HISTORY_ROWS_MAX);
	h->top = MIN(MAX(h->top, h->first), h->live);
	h->clusters = MIN(h->clusters, FRAME_CLUSTERS);
	h->links = MIN(h->links, FRAME_LINKS);
	if (h->modes.shape > 6)
		h->modes.shape = 0;
}

/* Cuts a cluster off where it stops being one, so that it cannot spill out of its cell. */
static void check_cluster(struct cluster *c)
{
	uint32_t claimed = MIN(c->count, CLUSTER_MAX);

	if (!cell_allows(c->chars[0]))
		c->chars[0] = REPLACEMENT;
	for (c->count = 1; c->count < claimed; c->count++)
		if (!cell_allows(c->chars[c->count]) || !cluster_takes(c, c->chars[c->count]))
			break;
}

static uint32_t checked_colour(uint32_t colour)
{
	if (colour & COLOUR_IS_RGB)
		return COLOUR_RGB(colour & COLOUR_VALUE);
	return colour ? COLOUR_INDEX(colour & 0xff) : 0;
}

static void check_style(const struct frame *f, struct style *s)
{
	s->fg = checked_colour(s->fg);
	s->bg = checked_colour(s->bg);
	s->line = checked_colour(s->line);
	if ((s->attrs & STYLE_UNDERLINES) > 5 * STYLE_UNDERLINE)
		s->attrs &= (uint16_t)~STYLE_UNDERLINES;
	if (s->link && (s->link > f->head.links || !f->links[s->link - 1]))
		s->link = 0;
}

static uint32_t checked_code(const struct frame *f, uint32_t glyph)
{
	uint32_t code = glyph & CELL_CODE;

	if (glyph & CELL_CLUSTER)
		return code < f->head.clusters ? CELL_CLUSTER | code : REPLACEMENT;
	return !code || cell_allows(code) ? code : REPLACEMENT;
}

/* Returns whether any of the cells refers to the frame's tables. */
static bool check_cells(const struct frame *f, struct cell *cells, int count)
{
	static const struct style plain;
	bool numbered = false;

	for (int col = 0; col < count; col++) {
		struct cell *cell = &cells[col];
		bool wide = cell->glyph & CELL_WIDE && col + 1 < count;

		if (!style_equal(&cell->style, &plain))
			check_style(f, &cell->style);
		if (cell->glyph)
			cell->glyph = checked_code(f, cell->glyph) | (wide ? CELL_WIDE : 0);
		numbered |= cell->glyph & CELL_CLUSTER || cell->style.link;
		if (wide)
			cells[++col] = (struct cell){ CELL_TAIL, cell->style };
	}
	return numbered;
}

static void read_row(struct frame *f, const struct shared_frame *shared, int index)
{
	size_t at = (size_t)index * (size_t)f->head.cols;
	struct frame_row *row = &f->rows[index];
	struct cell *cells = &f->cells[at];
	uint16_t blank;

	snapshot(&blank, &shared->blank[index], sizeof blank);

	int used = MAX(f->head.cols - blank, 0);
	size_t size = (size_t)used * sizeof *cells;

	if (used == row->used && !row->numbered && !memcmp(cells, &shared->cells[at], size))
		return;
	snapshot(cells, &shared->cells[at], size);
	memset(cells + used, 0, (size_t)MAX(row->used - used, 0) * sizeof *cells);
	*row = (struct frame_row){ used, check_cells(f, cells, used), f->serial };
}

static void read_tables(struct frame *f, const struct shared_frame *shared)
{
	f->clusters = xcalloc(f->head.clusters + 1, sizeof *f->clusters);
	snapshot(f->clusters, shared->clusters, f->head.clusters * sizeof *f->clusters);
	for (size_t i = 0; i < f->head.clusters; i++)
		check_cluster(&f->clusters[i]);
	f->links = xcalloc(f->head.links + 1, sizeof(char *));
	for (size_t i = 0; i < f->head.links; i++) {
		char uri[LINK_MAX_SIZE];

		snapshot(uri, shared->links[i], sizeof uri);
		uri[sizeof uri - 1] = '\0';
		f->links[i] = cell_allows_link(uri) ? xstrdup(uri) : NULL;
	}
}

static void free_tables(struct frame *f)
{
	for (size_t i = 0; i < f->head.links; i++)
		free(f->links[i]);
	free(f->links);
	free(f->clusters);
}

static void make_blank(struct frame *f)
{
	free(f->rows);
	free(f->cells);
	f->rows = xcalloc((size_t)f->head.rows, sizeof *f->rows);
	f->cells = xcalloc((size_t)f->head.rows * (size_t)f->head.cols, sizeof *f->cells);
	for (int row = 0; row < f->head.rows; row++)
		f->rows[row].changed = f->serial;
}

void frame_read(struct frame *f, const struct shared_frame *shared)
{
	struct frame_head before = f->head;

	f->serial++;
	free_tables(f);
	snapshot(&f->head, &shared->head, sizeof f->head);
	check_head(&f->head);
	read_tables(f, shared);
	if (f->head.rows != before.rows || f->head.cols != before.cols)
		make_blank(f);
	for (int row = 0; row < f->head.rows; row++)
		read_row(f, shared, row);
}

void frame_free(struct frame *f)
{
	free_tables(f);
	free(f->rows);
	free(f->cells);
	*f = (struct frame){ 0 };
}
