#include "tui/panes/diff.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "tui/widgets/items.h"

enum { LINES_MAX = 400000, NUMBER_MAX = 1 << 30, STEP_LINES = 20000 };

static int number_after(const char *heading, char sign)
{
	const char *at = strchr(heading, sign);
	unsigned long number = at ? strtoul(at + 1, NULL, 10) : 0;

	return (int)MIN(number, NUMBER_MAX);
}

static struct diff_line read_line(struct diff *d, const char *text, size_t size)
{
	struct diff_line line = { .text = text, .size = (uint32_t)size, .kind = *text };

	if (line.kind == '@') {
		d->next_hunk++;
		d->next_old = number_after(text, '-');
		d->next_new = number_after(text, '+');
	} else if (size) {
		line.text++;
		line.size--;
	}
	if (line.kind == ' ' || line.kind == '-')
		line.old_number = d->next_old++;
	if (line.kind == ' ' || line.kind == '+')
		line.new_number = d->next_new++;
	line.hunk = MAX(d->next_hunk - 1, 0);
	return line;
}

/* Returns whether any are left. */
static bool read_lines(struct diff *d)
{
	for (size_t n = 0; n < STEP_LINES && d->read < d->text.len; n++) {
		char *text = d->text.data + d->read,
		     *end = memchr(text, '\n', d->text.len - d->read);
		size_t size = end ? (size_t)(end - text) : d->text.len - d->read;

		text[size] = '\0';
		d->lines[d->line_count++] = read_line(d, text, size);
		d->read = d->line_count < LINES_MAX ? d->read + size + 1 : d->text.len;
	}
	return d->read < d->text.len;
}

static size_t run_length(const struct diff *d, size_t from, char kind)
{
	size_t n = 0;

	while (from + n < d->line_count && d->lines[from + n].kind == kind)
		n++;
	return n;
}

/* Removed lines and the added ones that follow them are paired off in order. */
static void pair_lines(struct diff *d)
{
	for (size_t at = 1, removed; at < d->line_count; at += MAX(removed, 1)) {
		removed = run_length(d, at, '-');

		size_t first = at + removed + (removed ? run_length(d, at + removed, '\\') : 0);
		size_t added = removed ? run_length(d, first, '+') : 0;

		for (size_t i = 0; i < MIN(removed, added); i++) {
			d->lines[at + i].partner = (int)(first + i);
			d->lines[first + i].partner = (int)(at + i);
		}
	}
}

/* A heading's counts change with every edit below it, so headings are alike. */
static bool same_line(const struct diff_line *a, const struct diff_line *b)
{
	return a->kind == b->kind &&
	       (a->kind == '@' || (a->size == b->size && memcmp(a->text, b->text, a->size) == 0));
}

static int find_news(const struct diff *d, const struct diff *earlier)
{
	size_t i = 0;

	while (i < MIN(d->line_count, earlier->line_count) &&
	       same_line(&d->lines[i], &earlier->lines[i]))
		i++;
	while (i < d->line_count && d->lines[i].kind != '+' && d->lines[i].kind != '-')
		i++;
	return i < d->line_count ? (int)i : -1;
}

void diff_begin(struct diff *loading, json_t *reply, const struct diff *like)
{
	*loading = (struct diff){ .reply = json_incref(reply),
				  .comments = json_incref(like->comments),
				  .side_by_side = like->side_by_side,
				  .width = like->width };
}

bool diff_step(struct diff *d)
{
	/* Pages that are never written cost nothing, and growing would copy. */
	if (!d->lines) {
		d->lines = xreallocarray(NULL, MIN(d->text.len, LINES_MAX) + 1, sizeof *d->lines);
		d->marks = xcalloc(d->text.len + 1, 1);
	}
	if (d->read < d->text.len) {
		if (read_lines(d))
			return true;
		d->digits = snprintf(NULL, 0, "%d", MAX(d->next_old, d->next_new));
		pair_lines(d);
	}
	return diff_lay_out_more(d);
}

void diff_adopt(struct diff *d, struct diff *loaded)
{
	struct diff earlier = *d;

	*d = *loaded;
	*loaded = earlier;
	d->serial = earlier.serial + 1;
	d->news = find_news(d, &earlier);
	diff_set_comments(d, earlier.comments);
	if (d->side_by_side != earlier.side_by_side || d->width != earlier.width)
		diff_arrange(d, earlier.side_by_side, earlier.width);
}

void diff_load(struct diff *d, json_t *reply, struct buf *text)
{
	struct diff loading;

	diff_begin(&loading, reply, d);
	if (text) {
		loading.text = *text;
		*text = (struct buf){ 0 };
	}
	while (diff_step(&loading))
		;
	diff_adopt(d, &loading);
	diff_free(&loading);
}

void diff_free(struct diff *d)
{
	json_decref(d->reply);
	json_decref(d->comments);
	buf_free(&d->text);
	free(d->marks);
	free(d->lines);
	free(d->rows);
	*d = (struct diff){ 0 };
}

void diff_arrange(struct diff *d, bool side_by_side, int width)
{
	d->side_by_side = side_by_side;
	d->width = width;
	diff_lay_out(d);
}

void diff_set_comments(struct diff *d, json_t *comments)
{
	if (count_of(comments) ? json_equal(comments, d->comments) : !count_of(d->comments))
		return;
	item_keep(&d->comments, comments);
	diff_lay_out(d);
}

int diff_next_hunk(const struct diff *d, int from, bool backward)
{
	int step = backward ? -1 : 1;

	for (int i = from + step; i >= 0 && i < (int)d->count; i += step)
		if (d->rows[i].heading)
			return i;
	return -1;
}

int diff_line_at(const struct diff *d, int row)
{
	if (row < 0 || row >= (int)d->count)
		return -1;

	const struct diff_row *r = &d->rows[row];
	const struct diff_line *line = r->new.line ? r->new.line : r->old.line;

	return line ? (int)(line - d->lines) : r->heading ? r->part : -1;
}

int diff_row_of(const struct diff *d, int line)
{
	const struct diff_line *wanted =
		line >= 0 && line < (int)d->line_count ? &d->lines[line] : NULL;

	for (size_t i = 0; wanted && i < d->count; i++) {
		const struct diff_row *r = &d->rows[i];

		if (r->old.line == wanted || r->new.line == wanted ||
		    (r->heading && r->part == line))
			return (int)i;
	}
	return -1;
}

int diff_line_number(const struct diff *d, int row)
{
	for (size_t i = (size_t)row; i < d->count; i++)
		if (d->rows[i].new.number)
			return d->rows[i].new.number;
	return 1;
}

/* Most rows are told apart by their bytes. line_mark knows the case of other alphabets. */
static bool side_has(const struct diff_side *side, const char *text)
{
	size_t length = strlen(text), plain = 0;
	bool exact = false;

	for (; isascii(text[plain]) && text[plain] && text[plain] != '\\'; plain++)
		exact |= isupper(text[plain]) != 0;
	if (side->from == side->to)
		return false;
	if (plain < length) {
		AUTO_LINE struct line l = { 0 };
		size_t end = MIN(side->to + length - 1, side->line->size);

		line_addn(&l, TONE_PLAIN, side->line->text + side->from, end - side->from);
		return line_mark(&l, text);
	}
	for (const char *at = side->line->text + side->from; at < side->line->text + side->to; at++)
		if ((*at | ' ') == (*text | ' ') &&
		    (exact ? strncmp(at, text, length) : strncasecmp(at, text, length)) == 0)
			return true;
	return false;
}

bool diff_row_has(const struct diff *d, int row, const char *text)
{
	const struct diff_row *r = &d->rows[row];

	return !r->comment && !r->heading &&
	       (side_has(&r->new, text) || (r->old.line != r->new.line &&side_has(&r->old, text)));
}
