/* Everything that is written to the terminal while it is open. */
#include <stdlib.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "tui/term/palette.h"
#include "tui/term/private.h"

void term_write(struct term *t, const char *bytes, size_t size)
{
	if (!t->gone && size)
		fd_write_all(STDOUT_FILENO, bytes, size);
}

void term_take_drawn(struct term *t, struct buf *out)
{
	int fd = fileno(t->drawn);

	(void)fflush(t->drawn);

	off_t size = lseek(fd, 0, SEEK_CUR);

	if (size > 0 && pread(fd, buf_reserve(out, (size_t)size), (size_t)size, 0) == size)
		buf_resize(out, out->len + (size_t)size);
	lseek(fd, 0, SEEK_SET);
}

bool term_utf8(const struct term *t)
{
	return t->utf8;
}

bool term_light(const struct term *t)
{
	const char *hint = getenv("COLORFGBG"), *background = hint ? strrchr(hint, ';') : NULL;

	if (t->detected.colours[COLOUR_BACKGROUND])
		return style_is_light(t->detected.colours[COLOUR_BACKGROUND]);
	return background && (!strcmp(background, ";7") || !strcmp(background, ";15"));
}

int term_colours(const struct term *t)
{
	if (t->no_colour || COLORS < 8)
		return 0;
	if (COLORS > DIRECT_RGB)
		return t->info.truecolour || t->detected.truecolour ? TRUECOLOUR : 256;
	/* A direct-colour entry of the database has only eight colours by number. */
	return COLORS > 256 || COLORS < 16 ? 8 : COLORS < 256 ? 16 : 256;
}

void term_style(struct term *t, WINDOW *win, struct style style)
{
	style = palette_reduce(style, term_colours(t));
	wattr_set(win, palette_attrs(&style), palette_pair(&style), NULL);
}

void term_erase(struct term *t)
{
	term_style(t, stdscr, (struct style){ 0 });
	werase(stdscr);
	t->repaints++;
}

void term_cursor(struct term *t, int row, int col, int shape)
{
	t->cursor.row = row;
	t->cursor.col = col;
	t->cursor.shape = shape;
	t->cursor.shown = row >= 0 && row < LINES && col >= 0 && col < COLS;
}

/* What ncurses has to say, and then the cells that it cannot. */
static void draw_cells(struct term *t, struct buf *out)
{
	bool overprinted = overprint_settle(&t->overprints);

	leaveok(newscr, !t->cursor.shown);
	if (t->cursor.shown)
		wmove(newscr, t->cursor.row, t->cursor.col);
	doupdate();
	term_take_drawn(t, out);
	if (overprinted || out->len)
		buf_puts(out, buf_text(&t->overprints.output));
}

static void record(struct term *t, const struct buf *frame)
{
	if (t->recording && !t->private &&
	    asciicast_frame(t->recording, frame, LINES, COLS, &t->recording_failure) < 0)
		asciicast_close(mem_take(&t->recording));
}

void term_record(struct term *t, int fd, int64_t start)
{
	asciicast_close(t->recording);
	t->recording = asciicast_open(fd, start);
}

void term_flush(struct term *t)
{
	AUTO_BUF struct buf cells = { 0 };
	AUTO_BUF struct buf out = { 0 };

	if (t->recording && asciicast_claim(t->recording))
		term_repaint(t);
	draw_cells(t, &cells);

	/* The echo of a key goes bare. Anything longer could be seen half done. */
	bool wrapped = cells.len > 16, synchronized = wrapped && !t->info.modest;

	buf_puts(&out, synchronized ? "\033[?2026h" : "");
	if (t->cursor_sent.shown && (wrapped || !t->cursor.shown))
		buf_puts(&out, t->info.hide_cursor);
	buf_add(&out, buf_text(&cells), cells.len);
	if (t->cursor.shown && t->cursor.shape != t->cursor_sent.shape && !t->info.modest) {
		buf_printf(&out, "\033[%d q", t->cursor.shape);
		t->cursor_sent.shape = t->cursor.shape;
	}
	if (t->cursor.shown && (wrapped || !t->cursor_sent.shown))
		buf_puts(&out, t->info.show_cursor);
	buf_puts(&out, synchronized ? "\033[?2026l" : "");
	if (t->mouse && !t->info.modest && t->motion != t->motion_sent) {
		buf_puts(&out, t->motion ? "\033[?1003h" : "\033[?1003l\033[?1002h");
		t->motion_sent = t->motion;
	}
	term_write(t, out.data, out.len);
	record(t, &out);
	t->cursor_sent.shown = t->cursor.shown;
	t->cursor.shown = t->motion = false;
}

void term_repaint(UNUSED struct term *t)
{
	clearok(curscr, TRUE);
}

void term_mouse(struct term *t, bool on)
{
	const char *text = on ? MOUSE_ON : MOUSE_OFF;

	if (on != t->mouse && !t->info.modest)
		term_write(t, text, strlen(text));
	t->mouse = on;
	t->motion_sent = false;
}

static void command(struct term *t, const char *start, const char *text)
{
	AUTO_BUF struct buf out = { 0 };

	buf_printf(&out, "\033]%s", start);
	text_escape(&out, text, strlen(text));
	for (size_t i = 0; i < out.len && !t->utf8; i++)
		if (out.data[i] & 0x80)
			out.data[i] = '?';
	buf_puts(&out, "\033\\");
	if (!t->info.modest)
		term_write(t, out.data, out.len);
}

void term_title(struct term *t, const char *title)
{
	if (t->title && !strcmp(t->title, title))
		return;
	free(t->title);
	t->title = xstrdup(title);
	command(t, "2;", title);
}

static bool is_one_of(const char *const names[])
{
	const char *term = getenv("TERM"), *program = getenv("TERM_PROGRAM");

	for (size_t i = 0; names[i] && !getenv("TMUX"); i++)
		if ((term && strcasestr(term, names[i])) ||
		    (program && strcasestr(program, names[i])))
			return true;
	return false;
}

void term_notify(struct term *t, const char *text)
{
	if (is_one_of((const char *const[]){ "kitty", "ghostty", "wezterm", "iterm", NULL }))
		command(t, "9;bellglass: ", text);
	else if (is_one_of((const char *const[]){ "foot", NULL }))
		command(t, "777;notify;bellglass;", text);
	else
		term_bell(t);
}

void term_bell(struct term *t)
{
	term_write(t, "\a", 1);
}

void term_copy(struct term *t, const char *bytes, size_t size)
{
	AUTO_BUF struct buf data = { 0 };

	base64_encode(&data, bytes, size);
	command(t, "52;c;", buf_text(&data));
}

void term_private(struct term *t, bool on)
{
	if (t->private && !on && t->recording)
		term_repaint(t);
	t->private = on;
}
