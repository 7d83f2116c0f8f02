#include "session/guard/holds/line_diff.h"

#include <string.h>
#include <sys/param.h>

#include "base/mem.h"

/* Past EDITS_MAX, all that was there is shown as removed, and all that is there as added. */
enum { CONTEXT = 3, LINES_MAX = 100000, EDITS_MAX = 1024 };

struct line {
	const char *text;
	size_t size; /* With its newline. */
	bool changed;
};

struct lines {
	struct line *at; /* Followed by one that is not changed. */
	int count;
};

static bool split(const struct buf *text, struct lines *out)
{
	size_t room = 0;

	for (size_t from = 0; out->count <= LINES_MAX; out->count++) {
		out->at = xgrow(out->at, &room, (size_t)out->count, sizeof *out->at);
		if (from == text->len)
			return true;
		const char *start = text->data + from, *end = memchr(start, '\n', text->len - from);
		size_t size = end ? (size_t)(end + 1 - start) : text->len - from;

		out->at[out->count] = (struct line){ start, size, false };
		from += size;
	}
	return false;
}

static bool same(const struct line *a, const struct line *b)
{
	return a->size == b->size && memcmp(a->text, b->text, a->size) == 0;
}

/* Myers' algorithm. This is how far into the old lines d edits get, on the diagonal k. */
static int *reach(int *trace, int d, int k)
{
	return &trace[d * d + d + k];
}

static bool came_by_adding(int *trace, int d, int k)
{
	return k == -d || (k != d && *reach(trace, d - 1, k - 1) < *reach(trace, d - 1, k + 1));
}

static void trace_back(int *trace, int d, int k, struct lines *a, struct lines *b)
{
	for (; d > 0; d--) {
		bool added = came_by_adding(trace, d, k);

		k += added ? 1 : -1;
		int x = *reach(trace, d - 1, k);

		(added ? &b->at[x - k] : &a->at[x])->changed = true;
	}
}

static void mark_changes(struct lines *a, struct lines *b)
{
	int most = MIN(EDITS_MAX, a->count + b->count + 1);
	AUTO_FREE int *trace = xcalloc((size_t)most * (size_t)most, sizeof *trace);

	for (int d = 0; d < most; d++) {
		for (int k = -d; k <= d; k += 2) {
			int x = !d                            ? 0
				: came_by_adding(trace, d, k) ? *reach(trace, d - 1, k + 1)
							      : *reach(trace, d - 1, k - 1) + 1;

			while (x < a->count && x - k < b->count && same(&a->at[x], &b->at[x - k]))
				x++;
			*reach(trace, d, k) = x;
			if (x == a->count && x - k == b->count) {
				trace_back(trace, d, k, a, b);
				return;
			}
		}
	}
	for (int i = 0; i < a->count + b->count; i++)
		(i < a->count ? &a->at[i] : &b->at[i - a->count])->changed = true;
}

static void put_line(struct buf *out, char sign, const struct line *line)
{
	buf_putc(out, sign);
	buf_add(out, line->text, line->size);
	if (line->text[line->size - 1] != '\n')
		buf_puts(out, "\n\\ No newline at end of file\n");
}

static void put_range(struct buf *out, char sign, int from, int count)
{
	buf_printf(out, " %c%d", sign, from + (count > 0));
	if (count != 1)
		buf_printf(out, ",%d", count);
}

/* Whether a change comes within that many lines. */
static bool is_near(const struct lines *a, int x, const struct lines *b, int y, int lines)
{
	for (int i = 0; i <= lines && x + i <= a->count && y + i <= b->count; i++)
		if (a->at[x + i].changed || b->at[y + i].changed)
			return true;
	return false;
}

static void put_hunks(const struct lines *a, const struct lines *b, struct buf *out)
{
	for (int x = 0, y = 0; x < a->count || y < b->count; x++, y++) {
		AUTO_BUF struct buf hunk = { 0 };
		int from_x = x, from_y = y;

		for (int owed = 0; is_near(a, x, b, y, CONTEXT) || (owed && x < a->count);) {
			bool removed = a->at[x].changed, added = !removed && b->at[y].changed;

			put_line(&hunk,
				 removed ? '-'
				 : added ? '+'
					 : ' ',
				 added ? &b->at[y] : &a->at[x]);
			owed = removed || added ? CONTEXT : owed - (owed > 0);
			x += !added;
			y += !removed;
		}
		if (!hunk.len)
			continue;
		buf_puts(out, "@@");
		put_range(out, '-', from_x, x - from_x);
		put_range(out, '+', from_y, y - from_y);
		buf_puts(out, " @@\n");
		buf_add(out, hunk.data, hunk.len);
	}
}

bool line_diff(const struct buf *old, const struct buf *now, struct buf *out)
{
	struct lines a = { 0 }, b = { 0 };
	bool fits = split(old, &a) && split(now, &b);

	if (fits) {
		mark_changes(&a, &b);
		put_hunks(&a, &b, out);
	}
	free(a.at);
	free(b.at);
	return fits;
}
