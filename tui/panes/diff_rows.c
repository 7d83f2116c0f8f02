/* Lays a diff's lines out as rows. */
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "tui/panes/diff.h"
#include "tui/panes/wrap.h"
#include "tui/widgets/items.h"

enum { NUMBERS_FROM_COLS = 56, DIVIDER_COLS = 3, WRAP_COLS_MIN = 10, STEP_ROWS = 8000 };

int diff_gutter(const struct diff *d)
{
	return d->width >= NUMBERS_FROM_COLS ? d->digits + 1 : 0;
}

int diff_side_width(const struct diff *d, bool right)
{
	int left = (d->width - DIVIDER_COLS) / 2;

	return !d->side_by_side ? d->width : right ? d->width - DIVIDER_COLS - left : left;
}

int diff_text_width(const struct diff *d, int side_width)
{
	return d->width ? MAX(side_width - diff_gutter(d) - 1, WRAP_COLS_MIN) : INT_MAX / 32;
}

static void add_row(struct diff *d, struct diff_row row)
{
	if (d->count == d->room) {
		d->room += d->room / 2 + d->line_count;
		d->rows = xreallocarray(d->rows, d->room, sizeof row);
	}
	d->rows[d->count++] = row;
}

void diff_comment_line(const json_t *comment, struct line *out)
{
	line_add_member(out, TONE_DIM, comment, "label");
	line_add(out, TONE_DIM, out->count ? " " : "");
	line_add_member(out, TONE_WARN, comment, "text");
}

static void add_comment(struct diff *d, const json_t *comment, struct diff_row row)
{
	AUTO_LINE struct line rest = { 0 };

	row.comment = comment;
	row.part = 0;
	diff_comment_line(comment, &rest);
	do {
		AUTO_LINE struct line head = { 0 };

		line_break(&rest, &head, diff_text_width(d, d->width) - 1);
		add_row(d, row);
		row.part++;
	} while (rest.count);
}

static bool is_on(const json_t *comment, const struct diff_line *line)
{
	int number = !line                           ? 0
		     : js_is(comment, "side", "old") ? line->old_number
						     : line->new_number;

	return number && number == number_of(comment, "line");
}

static void add_comments(struct diff *d, struct diff_row row)
{
	for (int i = 0; i < count_of(d->comments); i++)
		if (is_on(item_at(d->comments, i), row.old.line) ||
		    is_on(item_at(d->comments, i), row.new.line))
			add_comment(d, item_at(d->comments, i), row);
}

static void place_comments(struct diff *d)
{
	for (int i = 0; i < count_of(d->comments); i++) {
		const json_t *comment = item_at(d->comments, i);
		long long number = number_of(comment, "line");
		bool old = js_is(comment, "side", "old");
		struct diff_line *line = d->lines, *end = d->lines + d->line_count;

		while (line < end && (old ? line->old_number : line->new_number) != number)
			line++;
		if (number && line < end)
			line->commented = true;
		else
			add_comment(d, comment, (struct diff_row){ 0 });
	}
}

/* Moves a side on to its next row, and says whether any of the line is left after that. */
static bool advance(struct diff_side *side, int width)
{
	if (!side->line)
		return false;
	side->from = side->to;
	side->to += (uint32_t)wrap_row(side->line->text + side->from, side->line->size - side->from,
				       width);
	return side->to < side->line->size;
}

/* Both sides wrap at the narrower one's width, so that an unchanged line breaks alike. */
static void add_lines(struct diff *d, struct diff_line *old, struct diff_line *new)
{
	struct diff_row row = { .hunk = (old ? old : new)->hunk,
				.old = { .line = old, .number = old ? old->old_number : 0 },
				.new = { .line = new, .number = new ? new->new_number : 0 } };
	int width = diff_text_width(d, diff_side_width(d, false));

	for (bool more = true; more; row.part++) {
		more = advance(&row.new, width);
		if (old == new) {
			row.old.from = row.new.from;
			row.old.to = row.new.to;
		} else {
			more |= advance(&row.old, width);
		}
		add_row(d, row);
	}
	if ((old && old->commented) || (new &&new->commented))
		add_comments(d, row);
}

static void add_line(struct diff *d, struct diff_line *line)
{
	struct diff_line *partner =
		d->side_by_side && line->partner ? &d->lines[line->partner] : NULL;
	char kind = line->kind == '\\' && line > d->lines ? line[-1].kind : line->kind;

	if (line->kind == '@')
		add_row(d, (struct diff_row){ .hunk = line->hunk,
					      .heading = true,
					      .part = (int)(line - d->lines) });
	else if (kind == '-')
		add_lines(d, line, partner);
	else if (kind != '+')
		add_lines(d, line, line);
	else if (!partner)
		add_lines(d, NULL, line);
}

bool diff_lay_out_more(struct diff *d)
{
	if (d->line_count && !d->laid)
		place_comments(d);
	for (size_t end = d->count + STEP_ROWS; d->count < end && d->laid < d->line_count;)
		add_line(d, &d->lines[d->laid++]);
	return d->laid < d->line_count;
}

void diff_lay_out(struct diff *d)
{
	d->count = d->laid = 0;
	while (diff_lay_out_more(d))
		;
}
