/*
 * Output with resizes among it, through the emulator and into a client's frame; then the same bytes
 * as a frame that a subverted screen process has forged.
 */
#include <assert.h>
#include <locale.h>
#include <sys/param.h>

#include "base/mem.h"
#include "session/cells/frame.h"
#include "session/screen/extract.h"

enum { RESIZE = 0xfe }; /* No UTF-8 has this byte. Rows and columns follow it. */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(const struct frame *f)
{
	for (int i = 0; i < f->head.rows * f->head.cols; i++) {
		const struct cell *cell = &f->cells[i];
		struct cluster cluster = cell_cluster(f->clusters, cell->glyph);

		for (size_t n = 0; n < cluster.count; n++)
			assert(cell_allows(cluster.chars[n]));
		assert(!cell->style.link || cell_allows_link(f->links[cell->style.link - 1]));
		assert(!(cell->glyph & CELL_WIDE) ||
		       ((i + 1) % f->head.cols && cell[1].glyph == CELL_TAIL));
	}
}

/* An honest frame needs no mending, and leaves nothing of the one before it. */
static void hand_over(struct frame *f, struct shared_frame *shared, const struct emulator *em,
		      int64_t top)
{
	AUTO_FREE struct row *scratch = row_new(em->cols);

	emulator_write_frame(em, top, shared);
	frame_read(f, shared);
	check(f);
	for (int i = 0; i < em->rows * em->cols; i++) {
		const struct row *row = emulator_row(em, f->head.top + i / em->cols, scratch);
		uint32_t glyph = row->cells[i % em->cols].glyph;

		assert(f->cells[i].glyph == shared->cells[i].glyph);
		assert(f->cells[i].glyph == glyph || glyph & CELL_CLUSTER);
	}
}

static void emulate(struct shared_frame *shared, struct reader r)
{
	struct emulator *em = emulator_new(6, 24, 20);
	AUTO_BUF struct buf text = { 0 };
	struct position at = { 0, 0 }, end;
	struct frame f = { 0 };

	while (r.left && !r.bad) {
		const uint8_t *mark = memchr(r.at, RESIZE, r.left);
		size_t size = mark ? (size_t)(mark - r.at) : r.left;

		emulator_feed(em, reader_take(&r, size), size);
		hand_over(&f, shared, em, size % 2 ? -1 : (int64_t)size);
		reader_u8(&r);

		int rows = reader_u8(&r) % 12;

		emulator_resize(em, rows, reader_u8(&r) % 40);
	}
	extract_text(em, at, (struct position){ INT64_MAX, 0 }, &text);
	extract_search(em, "a日", text.len % 2, &at, &end);
	emulator_free(em);
	frame_free(&f);
}

static void forge(struct shared_frame *shared, const uint8_t *data, size_t size)
{
	struct frame f = { 0 };

	memcpy(&shared->head, data, MIN(size, sizeof shared->head));
	shared->head.rows %= 8;
	shared->head.clusters %= 32;
	shared->head.links %= 4;
	memcpy(shared->cells, data, MIN(size, sizeof shared->cells));
	memcpy(shared->clusters, data, MIN(size, sizeof shared->clusters));
	memcpy(shared->links, data, MIN(size, sizeof shared->links));
	for (size_t i = 0; i < 2; i++) {
		frame_read(&f, shared);
		check(&f);
		shared->blank[i] = size ? data[size - 1] : 0;
		shared->head.clusters /= 2;
		shared->head.links /= 2;
	}
	frame_free(&f);
	memset(&shared->head, 0, sizeof shared->head);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct shared_frame *shared;

	if (!shared) {
		shared = xcalloc(1, sizeof *shared);
		(void)setlocale(LC_CTYPE, "C.UTF-8");
	}
	emulate(shared, (struct reader){ .at = data, .left = size });
	forge(shared, data, size);
	return 0;
}
