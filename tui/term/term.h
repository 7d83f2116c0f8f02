/*
 * The user's terminal. Between term_open and term_close, draw with ncurses windows and
 * wnoutrefresh, then call term_flush. Input, tty modes, colour pairs, the cursor and output are
 * handled here: do not call getch, doupdate, refresh, curs_set or init_pair. The terminal is
 * restored by term_close, by exit, and by any signal that ends or stops the process.
 */
#pragma once

#include <curses.h>

#include "base/err.h"
#include "session/cells/style.h"
#include "tui/term/input.h"

struct event_base;
struct term;

struct term_handlers {
	void (*input)(void *arg, const struct input *in);
	/* Lay out and draw everything again: LINES, COLS or term_light may have changed. */
	void (*changed)(void *arg);
	/* The terminal has gone, or SIGHUP, SIGINT or SIGTERM came: leave the loop. */
	void (*hangup)(void *arg);
};

/* Whether term_open can work, so that a session is not started in vain. Changes nothing. */
int term_check(struct err *e);

/* Takes over standard input and output. Sets the locale. No handler may close the terminal. */
struct term *term_open(struct event_base *loop, const struct term_handlers *on, void *arg,
		       struct err *e);
void term_close(struct term *t); /* Accepts NULL. */

bool term_utf8(const struct term *t);
bool term_light(const struct term *t);  /* Whether the background is light. */
int term_colours(const struct term *t); /* 0 (as under NO_COLOR), 8, 16, 256 or 1 << 24. */

/* Sets what win draws with next, as near as the terminal can. Call it anew for every frame. */
void term_style(struct term *t, WINDOW *win, struct style style);

/* Empties stdscr. Do this before drawing over a frame's cells, or they will not come back. */
void term_erase(struct term *t);

/* Shows the cursor in the next frame, which otherwise has none. shape is DECSCUSR's; 0 is usual. */
void term_cursor(struct term *t, int row, int col, int shape);

/* Sends what has been drawn, as one synchronized update. */
void term_flush(struct term *t);

/* Makes the next flush repaint every cell. */
void term_repaint(struct term *t);

/* Mouse reports are on at first. Without them the terminal does its own selecting. */
void term_mouse(struct term *t, bool on);

/* These take any text, and escape it. */
void term_title(struct term *t, const char *title);
void term_notify(struct term *t, const char *text); /* A desktop notification, or else the bell. */
void term_bell(struct term *t);
void term_copy(struct term *t, const char *bytes, size_t size); /* To the clipboard. */

/* While on, nothing is recorded. For the passphrase prompt. */
void term_private(struct term *t, bool on);

/* Lend the terminal to the shell, or to a program whose status is returned. Then call `changed`. */
void term_suspend(struct term *t);
int term_run(struct term *t, const char *path, char *const argv[], char *const env[],
	     struct err *e);
