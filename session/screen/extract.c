#include "session/screen/extract.h"

#include <sys/param.h>
#include <wctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "session/screen/messages.h"

enum { NEEDLE_MAX = 256 };

static int64_t last_row(const struct emulator *em)
{
	return scrollback_end(&em->history) + em->rows - 1;
}

static void add_cells(const struct emulator *em, const struct row *row, int from, int to,
		      struct buf *out)
{
	to = MIN(to, row->used - 1);
	while (to >= from &&
	       (!row->cells[to].glyph || (row->cells[to].glyph == ' ' && !row->wrapped)))
		to--;
	for (int col = from; col <= to; col++) {
		struct cluster cluster = cell_cluster(em->symbols.clusters, row->cells[col].glyph);

		for (size_t i = 0; i < cluster.count && !(row->cells[col].glyph & CELL_TAIL); i++)
			text_encode(out, cluster.chars[i]);
	}
}

bool extract_text(const struct emulator *em, struct position from, struct position to,
		  struct buf *out)
{
	AUTO_FREE struct row *scratch = row_new(em->cols);
	int64_t last = MIN(to.row, last_row(em));

	for (int64_t number = MAX(from.row, em->history.first); number <= last; number++) {
		const struct row *row = emulator_row(em, number, scratch);

		if (out->len > SCREEN_TEXT_MAX)
			return false;
		add_cells(em, row, number == from.row ? MAX(from.col, 0) : 0,
			  number == to.row ? to.col : em->cols, out);
		if (!row->wrapped && number < last)
			buf_putc(out, '\n');
	}
	return true;
}

struct search {
	const struct emulator *em;
	uint32_t needle[NEEDLE_MAX];
	size_t length;
	bool exact;
	struct row *scratch, *ahead;
};

/* Takes as much of the needle as the cell holds. */
static bool cell_matches(const struct search *s, const struct cell *cell, size_t *matched)
{
	struct cluster cluster = cell_cluster(s->em->symbols.clusters, cell->glyph);

	for (size_t i = 0; i < cluster.count && *matched < s->length; i++) {
		uint32_t c = s->exact ? cluster.chars[i] : towlower(cluster.chars[i]);

		if (c != s->needle[(*matched)++])
			return false;
	}
	return true;
}

static bool matches_at(const struct search *s, const struct row *row, struct position at,
		       struct position *end)
{
	for (size_t matched = 0; matched < s->length; at.col++) {
		while (row && row->wrapped && at.col >= row->used) {
			row = emulator_row(s->em, ++at.row, s->ahead);
			at.col = 0;
		}
		if (!row || at.col >= row->used)
			return false;

		const struct cell *cell = &row->cells[at.col];

		if (cell->glyph & CELL_TAIL ? !matched : !cell_matches(s, cell, &matched))
			return false;
		*end = at;
	}
	return true;
}

/* Tries the columns from at->col on, in the direction of step. */
static bool search_row(const struct search *s, int step, struct position *at, struct position *end)
{
	const struct row *row = emulator_row(s->em, at->row, s->scratch);

	if (step < 0)
		at->col = MIN(at->col, row->used - 1);
	for (; at->col >= 0 && at->col < row->used; at->col += step)
		if (matches_at(s, row, *at, end))
			return true;
	return false;
}

static void read_needle(struct search *s, const char *text)
{
	for (size_t left = strlen(text), size; left && s->length < NEEDLE_MAX; left -= size) {
		size = text_decode(text, left, &s->needle[s->length]);
		if (!size)
			return;
		s->exact |= iswupper(s->needle[s->length++]) != 0;
		text += size;
	}
}

bool extract_search(const struct emulator *em, const char *text, bool backward, struct position *at,
		    struct position *end)
{
	AUTO_FREE struct row *scratch = row_new(em->cols);
	AUTO_FREE struct row *ahead = row_new(em->cols);
	struct search s = { .em = em, .scratch = scratch, .ahead = ahead };
	int64_t first = em->history.first, last = last_row(em);
	int step = backward ? -1 : 1;
	struct position next = { MIN(MAX(at->row, first), last),
				 MIN(MAX(at->col, 0), em->cols) + step };

	read_needle(&s, text);
	for (int64_t tried = 0; s.length && tried <= last - first + 1; tried++) {
		if (search_row(&s, step, &next, end)) {
			*at = next;
			return true;
		}
		next = (struct position){ next.row + step, backward ? em->cols : 0 };
		if (next.row < first || next.row > last)
			next.row = backward ? last : first;
	}
	return false;
}
