/* What the files of this folder share about the user's terminal. */
#pragma once

#include "tui/term/asciicast.h"
#include "tui/term/decode.h"
#include "tui/term/overprint.h"
#include "tui/term/term.h"
#include "tui/term/terminfo.h"

#define MOUSE_ON "\033[?1000h\033[?1002h\033[?1006h"
#define MOUSE_OFF "\033[?1003l\033[?1002l\033[?1000l\033[?1006l"

enum { TERM_SIGNALS = 6 };

/* What the terminal has answered. */
struct detected {
	int awaited; /* Rounds of questions. */
	int widths;  /* Emoji that it has measured. */
	bool joins_emoji, joins_tones, truecolour;
	uint32_t colours[COLOUR_SLOTS]; /* 0 where unknown. */
	unsigned serial;                /* Goes up with each round that is over. */
};

struct term {
	struct event_base *loop;
	struct term_handlers on;
	void *arg;
	struct terminfo info;
	struct detected detected;
	bool utf8, no_colour, gone;
	char *agents_copy; /* What a task last wrote to the clipboard, or NULL. */

	/* ncurses writes to a file in memory, so that a frame goes out in one piece. */
	SCREEN *screen;
	FILE *drawn;
	struct overprints overprints;
	unsigned repaints; /* Goes up when cells that were painted must be painted again. */
	struct {
		int row, col, shape;
		bool shown;
	} cursor, cursor_sent;
	bool mouse, motion, motion_sent;
	char *title;

	struct decoder decoder;
	struct event *readable, *patience, *unanswered, *signals[TERM_SIGNALS];

	struct recording *recording; /* A view sets it, and reports its failure. */
	struct err recording_failure;
	bool private;
};

/* output.c */
void term_write(struct term *t, const char *bytes, size_t size);
void term_take_drawn(struct term *t, struct buf *out);

/* detect.c. detect_answer returns false for a sequence that is no answer. */
void detect_ask(struct term *t, bool everything);
bool detect_answer(void *term, const struct token *token);
void detect_give_up(int fd, short what, void *term); /* For the timer `unanswered`. */
