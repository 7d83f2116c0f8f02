#include "session/screen/scrollback.h"

#include <sys/param.h>

#include "base/mem.h"

/* A packed row is ASCII glyphs, and these marks with the bytes of a wider glyph or of a style. */
enum { MARK_GLYPH = 0x80, MARK_STYLE, MARK_PLAIN };
enum { BYTES_PER_LINE = 1024, BYTES_AT_LEAST = 1 << 20, ROW_OVERHEAD = 32 };

struct packed {
	uint16_t size;
	bool wrapped;
	uint8_t bytes[];
};

static struct packed **slot(const struct scrollback *h, size_t index)
{
	return &h->ring[(h->head + index) & (h->room - 1)];
}

static void grow(struct scrollback *h)
{
	size_t room = h->room ? 2 * h->room : 256;
	struct packed **ring = xcalloc(room, sizeof(struct packed *));

	for (size_t i = 0; i < h->count; i++)
		ring[i] = *slot(h, i);
	free(h->ring);
	h->ring = ring;
	h->room = room;
	h->head = 0;
}

static size_t pack(const struct row *row, uint8_t *restrict out)
{
	static const struct style plain;
	struct style style = plain;
	size_t size = 0;

	for (const struct cell *c = row->cells, *end = c + row->used; c < end; c++) {
		if (!style_equal(&c->style, &style)) {
			style = c->style;
			out[size++] = style_equal(&style, &plain) ? MARK_PLAIN : MARK_STYLE;
			if (out[size - 1] == MARK_STYLE) {
				memcpy(out + size, &c->style, sizeof style);
				size += sizeof style;
			}
		}
		out[size++] = (uint8_t)MIN(c->glyph, MARK_GLYPH);
		if (c->glyph >= MARK_GLYPH) {
			memcpy(out + size, &c->glyph, sizeof c->glyph);
			size += sizeof c->glyph;
		}
	}
	return size;
}

int64_t scrollback_end(const struct scrollback *h)
{
	return h->first + (int64_t)h->count;
}

void scrollback_push(struct scrollback *h, const struct row *row)
{
	if (!h->scratch)
		h->scratch = xcalloc(1, sizeof(struct packed) +
						SCREEN_COLS_MAX * (sizeof(struct cell) + 2));
	if (h->count == h->room)
		grow(h);
	h->scratch->size = (uint16_t)pack(row, h->scratch->bytes);
	h->scratch->wrapped = row->wrapped;
	*slot(h, h->count++) = xmemdup(h->scratch, sizeof(struct packed) + h->scratch->size);
	h->lines += !row->wrapped;
	h->bytes += h->scratch->size + (size_t)ROW_OVERHEAD;
}

static void forget(struct scrollback *h, struct packed *row)
{
	h->count--;
	h->lines -= !row->wrapped;
	h->bytes -= row->size + (size_t)ROW_OVERHEAD;
	free(row);
}

static void drop_oldest(struct scrollback *h)
{
	forget(h, *slot(h, 0));
	h->head++;
	h->first++;
	__builtin_prefetch(
		*slot(h, 1)); /* In a flood it goes next but one, and is long out of the cache. */
}

void scrollback_trim(struct scrollback *h)
{
	size_t budget = h->limit ? MAX(h->limit * BYTES_PER_LINE, BYTES_AT_LEAST) : 0;

	while (h->lines > h->limit || h->bytes > budget)
		drop_oldest(h);
}

void scrollback_get(const struct scrollback *h, int64_t number, struct row *out, int cols)
{
	const struct packed *row = *slot(h, (size_t)(number - h->first));
	struct style style = { 0 };

	row_clear(out);
	out->wrapped = row->wrapped;
	for (size_t at = 0; at < row->size && out->used < cols;) {
		uint32_t glyph = row->bytes[at++];

		if (glyph == MARK_PLAIN) {
			style = (struct style){ 0 };
		} else if (glyph == MARK_STYLE) {
			memcpy(&style, row->bytes + at, sizeof style);
			at += sizeof style;
		} else {
			if (glyph == MARK_GLYPH) {
				memcpy(&glyph, row->bytes + at, sizeof glyph);
				at += sizeof glyph;
			}
			if (glyph & CELL_WIDE && out->used == cols - 1)
				glyph = 0;
			out->cells[out->used++] = (struct cell){ glyph, style };
		}
	}
}

void scrollback_drop_newest(struct scrollback *h)
{
	forget(h, *slot(h, h->count - 1));
}

void scrollback_clear(struct scrollback *h)
{
	while (h->count)
		drop_oldest(h);
	free(h->ring);
	free(h->scratch);
	*h = (struct scrollback){ .limit = h->limit, .first = h->first };
}
