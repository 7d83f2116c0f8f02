#include "tui/panes/diff.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "tui/panes/words.h"
#include "tui/widgets/items.h"

enum { TAB_COLS = 4, NUMBERS_FROM_COLS = 56 };

static char kind_of(const json_t *line)
{
	return js_str(line, "kind", "")[0];
}

static const json_t *hunks_of(const json_t *reply)
{
	return json_object_get(reply, "hunks");
}

/* Walks a hunk's lines, keeping count of their numbers. */
struct walk {
	struct diff *diff;
	const json_t *lines;
	int hunk, at, old_number, new_number;
};

static void add_row(struct walk *w, struct diff_side old, struct diff_side new)
{
	struct diff *d = w->diff;

	if (old.line && kind_of(old.line) != '\\')
		old.number = w->old_number++;
	if (new.line && kind_of(new.line) != '\\')
		new.number = w->new_number++;
	d->rows = xgrow(d->rows, &d->room, d->count, sizeof *d->rows);
	d->rows[d->count++] = (struct diff_row){ w->hunk, !old.line && !new.line, old, new };
}

static int run_length(const struct walk *w, int from, char kind)
{
	int n = 0;

	while (kind_of(item_at(w->lines, from + n)) == kind)
		n++;
	return n;
}

/* Removed lines and the added ones that follow them are paired off in order. */
static void add_change(struct walk *w, int removed, int added)
{
	int first = w->at, pairs = removed > added ? removed : added;

	for (int pass = 0; pass < (w->diff->side_by_side ? 1 : 2); pass++) {
		for (int i = 0; i < pairs; i++) {
			const json_t *old = i < removed ? item_at(w->lines, first + i) : NULL;
			const json_t *new =
				i < added ? item_at(w->lines, first + removed + i) : NULL;
			struct diff_side left = { old, new, 0 }, right = { new, old, 0 },
					 none = { 0 };

			if (w->diff->side_by_side)
				add_row(w, left, right);
			else if (pass == 0 && old)
				add_row(w, left, none);
			else if (pass == 1 && new)
				add_row(w, none, right);
		}
	}
	w->at += removed + added;
}

static void add_hunk(struct diff *d, int index)
{
	const json_t *hunk = item_at(hunks_of(d->reply), index);
	struct walk w = { d, json_object_get(hunk, "lines"),    index,
			  0, (int)number_of(hunk, "old_start"), (int)number_of(hunk, "new_start") };

	add_row(&w, (struct diff_side){ 0 }, (struct diff_side){ 0 });
	while (w.at < count_of(w.lines)) {
		int removed = run_length(&w, w.at, '-'),
		    added = run_length(&w, w.at + removed, '+');
		struct diff_side same = { .line = item_at(w.lines, w.at) };

		if (removed || added) {
			add_change(&w, removed, added);
		} else {
			add_row(&w, same, same);
			w.at++;
		}
	}

	int digits =
		snprintf(NULL, 0, "%d", w.old_number > w.new_number ? w.old_number : w.new_number);

	d->digits = digits > d->digits ? digits : d->digits;
}

void diff_load(struct diff *d, json_t *reply, bool side_by_side)
{
	item_keep(&d->reply, reply);
	d->side_by_side = side_by_side;
	d->count = 0;
	d->digits = 0;
	for (int i = 0; i < count_of(hunks_of(reply)); i++)
		add_hunk(d, i);
}

void diff_free(struct diff *d)
{
	json_decref(d->reply);
	free(d->rows);
	*d = (struct diff){ 0 };
}

int diff_next_hunk(const struct diff *d, int from, bool backward)
{
	int step = backward ? -1 : 1;

	for (int i = from + step; i >= 0 && i < (int)d->count; i += step)
		if (d->rows[i].heading)
			return i;
	return -1;
}

/* The lines of the hunk in `reply` that starts where this one does, or NULL. */
static const json_t *counterpart(const json_t *reply, const json_t *hunk)
{
	for (int i = 0; i < count_of(hunks_of(reply)); i++)
		if (number_of(item_at(hunks_of(reply), i), "old_start") ==
		    number_of(hunk, "old_start"))
			return json_object_get(item_at(hunks_of(reply), i), "lines");
	return NULL;
}

static const json_t *first_new_line(const json_t *hunk, const json_t *earlier)
{
	const json_t *lines = json_object_get(hunk, "lines"), *before = counterpart(earlier, hunk);
	int i = 0;

	while (i < count_of(lines) && json_equal(item_at(lines, i), item_at(before, i)))
		i++;
	while (kind_of(item_at(lines, i)) == ' ')
		i++;
	return item_at(lines, i);
}

int diff_first_news(const struct diff *d, const json_t *earlier)
{
	const json_t *line = NULL;

	for (int i = 0; i < count_of(hunks_of(d->reply)) && !line; i++)
		line = first_new_line(item_at(hunks_of(d->reply), i), earlier);
	for (size_t i = 0; line && i < d->count; i++)
		if (d->rows[i].old.line == line || d->rows[i].new.line == line)
			return (int)i;
	return -1;
}

int diff_line_number(const struct diff *d, int row)
{
	for (size_t i = (size_t)row; i < d->count; i++)
		if (d->rows[i].new.number)
			return d->rows[i].new.number;
	return 1;
}

static bool side_has(const struct diff_side *side, const char *text)
{
	AUTO_LINE struct line l = { 0 };

	line_add_member(&l, TONE_PLAIN, side->line, "text");
	return line_mark(&l, text);
}

bool diff_row_has(const struct diff *d, int row, const char *text)
{
	return side_has(&d->rows[row].old, text) || side_has(&d->rows[row].new, text);
}

static enum tone tone_of(char kind, bool changed)
{
	if (kind == '+')
		return changed ? TONE_ADDED_WORD : TONE_ADDED;
	if (kind == '-')
		return changed ? TONE_REMOVED_WORD : TONE_REMOVED;
	return kind == '\\' ? TONE_DIM : TONE_PLAIN;
}

static void add_text(const struct diff_side *side, struct line *out)
{
	AUTO_FREE char *text = js_bytes(json_object_get(side->line, "text"));
	AUTO_FREE char *other = js_bytes(json_object_get(side->partner, "text"));
	size_t size = text ? strlen(text) : 0;
	AUTO_FREE bool *changed = xcalloc(size + 1, sizeof *changed);

	if (text && other)
		words_compare(text, other, changed);
	for (size_t at = 0, n; at < size; at += n) {
		enum tone tone = tone_of(kind_of(side->line), changed[at]);

		n = 1;
		if (text[at] == '\t') {
			line_fill(out, tone, ' ', (out->width / TAB_COLS + 1) * TAB_COLS);
			continue;
		}
		while (at + n < size && text[at + n] != '\t' && changed[at + n] == changed[at])
			n++;
		line_addn(out, tone, text + at, n);
	}
}

static void add_side(const struct diff *d, const struct diff_side *side, bool numbered, int width,
		     struct line *out)
{
	AUTO_LINE struct line half = { 0 }, text = { 0 };
	char kind = kind_of(side->line);

	if (numbered && side->number)
		line_addf(&half, TONE_DIM, "%*d", d->digits, side->number);
	line_fill(&half, TONE_PLAIN, ' ', numbered ? d->digits + 1 : 0);
	if (side->line) {
		line_addf(&half, tone_of(kind, false), "%c", kind);
		add_text(side, &text);
		line_skip(&text, d->shift);
		line_join(&half, &text);
	}
	line_fit(&half, width);
	line_join(out, &half);
}

void diff_render(const void *diff, int index, int width, struct line *out)
{
	const struct diff *d = diff;
	const struct diff_row *row = &d->rows[index];
	bool numbered = width >= NUMBERS_FROM_COLS;

	if (row->heading) {
		line_add_member(out, TONE_ACCENT, item_at(hunks_of(d->reply), row->hunk), "header");
	} else if (d->side_by_side) {
		add_side(d, &row->old, numbered, (width - 3) / 2, out);
		line_add(out, TONE_BORDER, " │ ");
		add_side(d, &row->new, numbered, width - out->width, out);
	} else {
		add_side(d, row->new.line ? &row->new : &row->old, numbered, width, out);
	}
}
