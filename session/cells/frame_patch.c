/*
 * A patch is the frame's head as it is in memory, and then steps that go through the cells in
 * order. A step below STEP_SKIP is a glyph by itself, so text costs a byte for each cell.
 */
#include "session/cells/frame_patch.h"

#include "base/mem.h"

enum step {
	STEP_SKIP = 0x80, /* Over this many cells (3). */
	STEP_STYLE,       /* Of the cells that follow. */
	STEP_GLYPH,       /* (3) */
	STEP_REPEAT,      /* The last cell, this many times more (3). */
	STEP_TABLES,      /* The head's clusters, and its links, each with a length (2). */
};

enum { RUN_MIN = 5 }; /* A shorter one costs more than it saves. */

void frame_sent_free(struct frame_sent *sent)
{
	free(sent->cells);
	buf_free(&sent->tables);
	*sent = (struct frame_sent){ 0 };
}

static bool is_same(const struct cell *a, const struct cell *b)
{
	return a->glyph == b->glyph && style_equal(&a->style, &b->style);
}

static void add_step(struct buf *out, enum step step, size_t number)
{
	buf_number(out, step, 1);
	buf_number(out, number, 3);
}

/* Adds the first cell and its repeats, and returns how many that makes. */
static size_t add_cell(struct buf *out, struct style *style, const struct cell *cells, size_t left)
{
	size_t run = 1;

	if (!style_equal(style, &cells->style)) {
		*style = cells->style;
		buf_number(out, STEP_STYLE, 1);
		buf_add(out, style, sizeof *style);
	}
	if (cells->glyph < STEP_SKIP)
		buf_putc(out, (char)cells->glyph);
	else
		add_step(out, STEP_GLYPH, cells->glyph);
	while (run < left && is_same(cells, cells + run))
		run++;
	if (run <= RUN_MIN)
		return 1;
	add_step(out, STEP_REPEAT, run - 1);
	return run;
}

static void add_cells(const struct frame_sent *sent, const struct cell *cells, size_t count,
		      struct buf *out)
{
	struct style style = { 0 };

	for (size_t at = 0; at < count;) {
		size_t end = at;

		while (end < count && end < sent->count && is_same(&cells[end], &sent->cells[end]))
			end++;
		if (end == count)
			return;
		if (end - at >= RUN_MIN) {
			add_step(out, STEP_SKIP, end - at);
			at = end;
		}
		at += add_cell(out, &style, cells + at, count - at);
	}
}

static void add_tables(const struct shared_frame *now, struct buf *out)
{
	buf_number(out, STEP_TABLES, 1);
	buf_add(out, now->clusters, now->head.clusters * sizeof *now->clusters);
	for (size_t i = 0; i < now->head.links; i++) {
		size_t size = strnlen(now->links[i], LINK_MAX_SIZE - 1);

		buf_number(out, size, 2);
		buf_add(out, now->links[i], size);
	}
}

void frame_patch_make(struct frame_sent *sent, const struct shared_frame *now, struct buf *out)
{
	size_t count = (size_t)now->head.rows * (size_t)now->head.cols;
	struct buf tables = { 0 };

	buf_add(out, &now->head, sizeof now->head);
	add_tables(now, &tables);
	if (tables.len != sent->tables.len ||
	    memcmp(tables.data, sent->tables.data, tables.len) != 0)
		buf_add(out, tables.data, tables.len);
	add_cells(sent, now->cells, count, out);
	frame_sent_free(sent);
	*sent = (struct frame_sent){ xmemdup(now->cells, count * sizeof *now->cells), count,
				     tables };
}

static void take(struct reader *r, void *to, size_t size)
{
	const uint8_t *bytes = reader_take(r, size);

	if (bytes)
		memcpy(to, bytes, size);
}

static void take_tables(struct shared_frame *to, struct reader *r)
{
	r->bad |= to->head.clusters > FRAME_CLUSTERS || to->head.links > FRAME_LINKS;
	take(r, to->clusters, to->head.clusters * sizeof *to->clusters);
	for (size_t i = 0; i < to->head.links && !r->bad; i++) {
		struct reader uri = reader_field(r, 2, LINK_MAX_SIZE - 1);

		to->links[i][uri.left] = '\0';
		take(&uri, to->links[i], uri.left);
	}
}

bool frame_patch_apply(struct shared_frame *to, struct reader patch)
{
	struct cell cell = { 0 };
	size_t at = 0;

	take(&patch, &to->head, sizeof to->head);
	while (patch.left && !patch.bad) {
		uint8_t step = reader_u8(&patch);
		size_t count = step < STEP_SKIP || step == STEP_GLYPH;

		if (step < STEP_SKIP)
			cell.glyph = step;
		else if (step == STEP_GLYPH)
			cell.glyph = (uint32_t)reader_number(&patch, 3);
		else if (step == STEP_SKIP || step == STEP_REPEAT)
			count = reader_number(&patch, 3);
		else if (step == STEP_STYLE)
			take(&patch, &cell.style, sizeof cell.style);
		else if (step == STEP_TABLES)
			take_tables(to, &patch);
		else
			return false;
		if (count > COUNT(to->cells) - at)
			return false;
		for (size_t i = 0; i < count && step != STEP_SKIP; i++)
			to->cells[at + i] = cell;
		at += count;
	}
	return !patch.bad;
}
