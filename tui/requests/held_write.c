#include "tui/requests/held_write.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"

enum { TAB_COLS = 4 };

struct cursor {
	const char *next; /* NULL if there is no change. */
	const char *at;   /* The line, without its end. */
	size_t length;
	bool in_hunk;
};

static bool advance(struct cursor *c)
{
	if (!c->next || !*c->next)
		return false;
	c->at = c->next;
	c->length = strcspn(c->at, "\n");
	c->next += c->length + (c->at[c->length] == '\n');
	/* Every line of a hunk starts with a mark, so none can pass for a heading. */
	if (text_starts(c->at, "@@") || text_starts(c->at, "diff "))
		c->in_hunk = *c->at == '@';
	return true;
}

static enum tone tone_of(const struct cursor *c)
{
	if (!c->in_hunk)
		return TONE_BOLD;
	return *c->at == '+'   ? TONE_ADDED
	       : *c->at == '-' ? TONE_REMOVED
	       : *c->at == '@' ? TONE_ACCENT
			       : TONE_PLAIN;
}

bool held_write_is(const json_t *request)
{
	return js_is(request, "kind", "write");
}

/* Context, and headings that only repeat the path. */
static bool goes_without_saying(const struct cursor *c)
{
	if (c->in_hunk)
		return *c->at != '+' && *c->at != '-';
	return text_starts(c->at, "diff ") || text_starts(c->at, "index ") ||
	       text_starts(c->at, "--- ") || text_starts(c->at, "+++ ");
}

static void add_lines(const json_t *request, bool of_hunks, int width, struct line *out)
{
	AUTO_FREE char *diff = js_bytes(json_object_get(request, "diff"));
	struct cursor c = { .next = diff };

	while (out->width <= width && advance(&c)) {
		if (c.in_hunk != of_hunks || goes_without_saying(&c))
			continue;

		size_t mark = c.in_hunk, indent = strspn(c.at + mark, " \t");

		line_add(out, TONE_DIM, out->count ? " │ " : "");
		line_addn(out, tone_of(&c), c.at, mark);
		line_addn(out, tone_of(&c), c.at + mark + indent, c.length - mark - indent);
	}
}

bool held_write_brief(const json_t *request, int width, struct line *out)
{
	struct line brief = { 0 };

	add_lines(request, true, width, &brief);
	add_lines(request, false, width, &brief);

	/* Characters of no width could fill a line's room unseen, so they count too. */
	bool whole = brief.count && brief.width <= width && (int)brief.count <= width;

	line_clip(&brief, width);
	line_join(out, &brief);
	return whole;
}

/* A row that goes on from the one above starts with a sign that no line of a patch does. */
static void write_line(const struct cursor *c, struct page *page)
{
	struct line row = { 0 };
	uint32_t code;

	for (size_t at = 0, n; at < c->length; at += n) {
		struct line one = { 0 };

		n = MAX(text_decode(c->at + at, c->length - at, &code), 1);
		if (c->at[at] == '\t')
			line_fill(&one, tone_of(c), ' ', TAB_COLS);
		else
			line_addn(&one, tone_of(c), c->at + at, n);
		if (row.count > 1 && MAX(row.width, (int)row.count) + one.width > page->width) {
			page_add(page, &row, NULL);
			line_add(&row, TONE_DIM, "→");
		}
		line_join(&row, &one);
	}
	page_add(page, &row, NULL);
}

void held_write_page(const json_t *request, struct page *page)
{
	AUTO_FREE char *diff = js_bytes(json_object_get(request, "diff"));
	struct cursor c = { .next = diff };

	while (advance(&c))
		write_line(&c, page);
}
