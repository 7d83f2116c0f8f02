#include "tui/term/overprint.h"

#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"

#define LINK_END "\033]8;;\033\\"

void overprint_add(struct overprints *all, struct overprint cell, const char *link)
{
	size_t last = all->count ? all->at[all->count - 1].link : 0;

	cell.link = last;
	if (link && (!all->links.len || strcmp(all->links.data + last, link) != 0)) {
		cell.link = all->links.len;
		buf_add(&all->links, link, strlen(link) + 1);
	}
	all->at = xgrow(all->at, &all->room, all->count, sizeof *all->at);
	all->at[all->count++] = cell;
}

struct reading {
	wchar_t chars[CCHARW_MAX + 1];
	attr_t attrs;
	short pair;
};

static struct reading read_cell(const cchar_t *there)
{
	struct reading r = { 0 };

	getcchar(there, r.chars, &r.attrs, &r.pair, NULL);
	return r;
}

static bool is_uncovered(const struct overprint *cell)
{
	cchar_t there;

	if (mvwin_wch(newscr, cell->row, cell->col, &there) == ERR)
		return false;

	struct reading a = read_cell(&there), b = read_cell(&cell->stand_in);

	return a.chars[0] == b.chars[0] && a.pair == b.pair &&
	       (a.attrs & ~A_COLOR) == (b.attrs & ~A_COLOR);
}

/* The id lets the terminal treat a link that is wrapped, or redrawn in parts, as one. */
static void open_link(const char *uri, struct buf *out)
{
	uint32_t id = 0;

	for (const char *c = uri; *c; c++)
		id = id * 31 + (unsigned char)*c;
	buf_printf(out, "\033]8;id=%x;%s\033\\", id, uri);
}

static void write_cell(const struct overprints *all, const struct overprint *cell,
		       const struct overprint *last, struct buf *out)
{
	/* How far a cluster moves the cursor is the terminal's own opinion. */
	if (!last || last->row != cell->row || last->col + last->width != cell->col ||
	    last->cluster.count > 1 || last->width > 1)
		buf_printf(out, "\033[%d;%dH", cell->row + 1, cell->col + 1);
	if (!last || !style_equal(&last->style, &cell->style) || last->link != cell->link) {
		buf_puts(out, last && last->style.link ? LINK_END "\033[" : "\033[");
		style_describe(&cell->style, out);
		buf_putc(out, 'm');
		if (cell->style.link)
			open_link(all->links.data + cell->link, out);
	}
	for (size_t i = 0; i < cell->cluster.count; i++)
		text_encode(out, cell->cluster.chars[i]);
}

bool overprint_settle(struct overprints *all)
{
	struct buf out = { 0 };
	const struct overprint *last = NULL;
	int first_row = LINES, end_row = 0;

	for (size_t i = 0; i < all->count; i++) {
		const struct overprint *cell = &all->at[i];

		if (!is_uncovered(cell))
			continue;
		/* Saving the cursor keeps ncurses' idea of it, and of the style, true. */
		buf_puts(&out, last ? "" : "\0337");
		write_cell(all, cell, last, &out);
		first_row = MIN(first_row, cell->row);
		end_row = MAX(end_row, cell->row + 1);
		last = cell;
	}
	if (last)
		buf_puts(&out, last->style.link ? LINK_END "\033[0m\0338" : "\033[0m\0338");

	bool differs = strcmp(buf_text(&out), buf_text(&all->output)) != 0;

	if (differs && all->first_row < MIN(all->end_row, LINES))
		wredrawln(newscr, all->first_row, MIN(all->end_row, LINES) - all->first_row);
	buf_free(&all->output);
	buf_free(&all->links);
	all->output = out;
	all->count = 0;
	all->first_row = first_row;
	all->end_row = end_row;
	return differs;
}

void overprint_free(struct overprints *all)
{
	free(all->at);
	buf_free(&all->links);
	buf_free(&all->output);
}
