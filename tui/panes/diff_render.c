/* Draws one row of a diff. */
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "tui/panes/diff.h"
#include "tui/panes/words.h"
#include "tui/panes/wrap.h"

enum { COMPARED_MAX = 64 << 10 };

static enum tone tone_of(char kind, bool changed)
{
	if (kind == '+')
		return changed ? TONE_ADDED_WORD : TONE_ADDED_LINE;
	if (kind == '-')
		return changed ? TONE_REMOVED_WORD : TONE_REMOVED_LINE;
	return kind == '\\' ? TONE_DIM : TONE_PLAIN;
}

/* A line's words are compared when it is first drawn. */
static const uint8_t *marks_of(const struct diff *d, struct diff_line *line)
{
	const struct diff_line *partner = &d->lines[line->partner];
	uint8_t *marks = d->marks + (line->text - d->text.data);

	if (line->compared || !line->partner || MAX(line->size, partner->size) > COMPARED_MAX)
		return marks;

	AUTO_FREE bool *changed = xcalloc(line->size + 1, sizeof *changed);

	words_compare(line->text, partner->text, changed);
	for (size_t i = 0; i < line->size; i++)
		marks[i] |= changed[i] ? DIFF_CHANGED : 0;
	line->compared = true;
	return marks;
}

static void add_text(const struct diff *d, const struct diff_side *side, struct line *out)
{
	const uint8_t *marks = marks_of(d, side->line);
	const char *text = side->line->text;

	for (size_t at = side->from, end; at < side->to; at = end) {
		enum tone tone = tone_of(side->line->kind, marks[at] & DIFF_CHANGED);
		size_t first = out->count;

		end = at + 1;
		if (text[at] == '\t') {
			line_fill(out, tone, ' ', wrap_tab(out->width));
			continue;
		}
		/* A mark never splits a character. */
		while (end < side->to && text[end] != '\t' &&
		       (marks[end] == marks[at] || (text[end] & 0xc0) == 0x80))
			end++;
		line_addn(out, tone, text + at, end - at);
		for (size_t i = first; i < out->count; i++)
			out->glyphs[i].ink = marks[at] & (DIFF_CHANGED - 1);
	}
}

static void add_side(const struct diff *d, const struct diff_side *side, bool first, int width,
		     struct line *out)
{
	AUTO_LINE struct line half = { 0 }, text = { 0 };

	if (diff_gutter(d) && side->number && first)
		line_addf(&half, TONE_DIM, "%*d", d->digits, side->number);
	line_fill(&half, TONE_PLAIN, ' ', diff_gutter(d));
	if (side->line && (first || side->from < side->to)) {
		enum tone tone = tone_of(side->line->kind, false);

		if (first)
			line_addn(&half, tone, &side->line->kind, 1);
		else
			line_add(&half, tone == TONE_PLAIN ? TONE_DIM : tone, "→");
		add_text(d, side, &text);
		line_join(&half, &text);
		line_fill(&half, tone, ' ', width);
	}
	line_fit(&half, width);
	line_join(out, &half);
}

static void add_comment(const struct diff *d, const struct diff_row *row, struct line *out)
{
	AUTO_LINE struct line rest = { 0 }, head = { 0 };

	diff_comment_line(row->comment, &rest);
	for (int part = 0; part <= row->part; part++) {
		line_free(&head);
		line_break(&rest, &head, diff_text_width(d, d->width) - 1);
	}
	line_fill(out, TONE_PLAIN, ' ', diff_gutter(d));
	line_add(out, TONE_WARN, "│ ");
	line_join(out, &head);
}

void diff_render(const void *diff, int index, UNUSED int width, struct line *out)
{
	const struct diff *d = diff;
	const struct diff_row *row = &d->rows[index];
	bool first = row->part == 0;

	if (row->comment) {
		add_comment(d, row, out);
	} else if (row->heading) {
		line_add(out, TONE_ACCENT, d->lines[row->part].text);
	} else if (d->side_by_side) {
		add_side(d, &row->old, first, diff_side_width(d, false), out);
		line_add(out, TONE_BORDER, " │ ");
		add_side(d, &row->new, first, diff_side_width(d, true), out);
	} else {
		add_side(d, row->new.line ? &row->new : &row->old, first, d->width, out);
	}
}
