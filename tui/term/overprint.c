#include "tui/term/overprint.h"

#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"

#define LINK_END "\033]8;;\033\\"

void overprint_add(struct touches *all, struct overprint touch, const char *link)
{
	size_t last = all->count ? all->at[all->count - 1].link : 0;

	touch.link = last;
	if (link && (!all->links.len || strcmp(all->links.data + last, link) != 0)) {
		touch.link = all->links.len;
		buf_add(&all->links, link, strlen(link) + 1);
	}
	all->at = xgrow(all->at, &all->room, all->count, sizeof *all->at);
	all->at[all->count++] = touch;
}

struct reading {
	wchar_t chars[CCHARW_MAX + 1];
	attr_t attrs;
	short pair;
};

static struct reading read_cell(const cchar_t *cell)
{
	struct reading r = { 0 };

	getcchar(cell, r.chars, &r.attrs, &r.pair, NULL);
	return r;
}

static bool is_uncovered(const struct overprint *touch)
{
	cchar_t there;

	if (mvwin_wch(newscr, touch->row, touch->col, &there) == ERR)
		return false;

	struct reading a = read_cell(&there), b = read_cell(&touch->stand_in);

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

static void write_touch(const struct touches *all, const struct overprint *touch,
			const struct overprint *last, struct buf *out)
{
	/* How far a cluster moves the cursor is the terminal's own opinion. */
	if (!last || last->row != touch->row || last->col + last->width != touch->col ||
	    last->cluster.count > 1 || last->width > 1)
		buf_printf(out, "\033[%d;%dH", touch->row + 1, touch->col + 1);
	if (!last || !style_equal(&last->style, &touch->style) || last->link != touch->link) {
		buf_puts(out, last && last->style.link ? LINK_END "\033[" : "\033[");
		style_describe(&touch->style, out);
		buf_putc(out, 'm');
		if (touch->style.link)
			open_link(all->links.data + touch->link, out);
	}
	for (size_t i = 0; i < touch->cluster.count; i++)
		text_encode(out, touch->cluster.chars[i]);
}

bool overprint_settle(struct touches *all)
{
	struct buf out = { 0 };
	const struct overprint *last = NULL;
	int first_row = LINES, end_row = 0;

	for (size_t i = 0; i < all->count; i++) {
		const struct overprint *touch = &all->at[i];

		if (!is_uncovered(touch))
			continue;
		/* Saving the cursor keeps ncurses' idea of it, and of the style, true. */
		buf_puts(&out, last ? "" : "\0337");
		write_touch(all, touch, last, &out);
		first_row = MIN(first_row, touch->row);
		end_row = MAX(end_row, touch->row + 1);
		last = touch;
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

void overprint_free(struct touches *all)
{
	free(all->at);
	buf_free(&all->links);
	buf_free(&all->output);
}
