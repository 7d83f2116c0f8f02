/*
 * The terminal that a task sees. libvterm's state layer moves the cursor, wraps, scrolls and
 * erases. It is never resized, and gets only printable ASCII and sequences rebuilt with bounded
 * parameters, which rules out every known way to crash it. Cells, styles, modes and answers are
 * kept here.
 */
#pragma once

#include "session/cells/lexer.h"
#include "session/cells/modes.h"
#include "session/screen/reflow.h"
#include "session/screen/symbols.h"

enum { KITTY_DEPTH = 8 };

/* Something to pass on to the user. Only the latest of each kind is kept. */
struct effect {
	unsigned serial;
	char *text; /* Hostile; base64 for the clipboard. */
};

struct charsets {
	char sets[4]; /* The final bytes that designated them. */
	int shifted;
};

struct saved_cursor {
	struct point at;
	struct style pen;
	struct charsets charsets;
	bool origin;
};

/* One for the main screen, one for the alternate. */
struct buffer {
	struct grid grid;
	struct saved_cursor saved;
	uint8_t kitty[KITTY_DEPTH]; /* The flags that were pushed down, latest first. */
	uint8_t kitty_now;
};

struct emulator {
	int rows, cols;
	struct buffer buffers[2], *buffer;
	struct scrollback history;
	struct symbols symbols;
	struct modes modes;
	unsigned epoch; /* Goes up when rows are numbered anew. */
	struct effect effects[EFFECT_KINDS];
	uint32_t colours[COLOUR_SLOTS]; /* For answers: the owner sets those that it knows. */
	struct buf replies;             /* For the task: the owner empties it. */

	/* Called when a synchronized update is complete. May be NULL. */
	void (*settled)(void *arg);
	void *arg;

	/* The rest is for the files behind emulator_private.h. */
	struct VTerm *vterm;
	struct VTermState *state;
	struct lexer lexer;
	struct style pen;
	struct charsets charsets;
	int top, bottom;      /* The scrolling region; bottom is one past it. */
	struct point main_at; /* Where the cursor left the main screen. */
	struct point last;    /* Where the latest glyph went. */
	int next_col;         /* Just past it; -1 once the cursor has been moved. */
	int owed;             /* Columns by which libvterm's cursor has yet to be moved on. */
	uint32_t glyph;       /* What libvterm's next glyph stands for, or 0 for itself. */
	bool deleting;        /* Rows that leave the top now are not for the scrollback. */
	char *pushed_title;
};

/* Sizes are brought within 1x1 and the limits. Widths need a UTF-8 locale. */
struct emulator *emulator_new(int rows, int cols, size_t scrollback);
void emulator_free(struct emulator *em);

void emulator_feed(struct emulator *em, const void *bytes, size_t size);
void emulator_resize(struct emulator *em, int rows, int cols);
struct point emulator_cursor(const struct emulator *em);

/* The row of that number, from the screen or else unpacked into scratch; NULL if there is none. */
const struct row *emulator_row(const struct emulator *em, int64_t number, struct row *scratch);

/* Appends output that would give a new emulator this one's modes for input. */
void emulator_describe_modes(const struct emulator *em, struct buf *out);

/* Output that would make a new one of this size the same, with the newest of the history. */
void emulator_replay(const struct emulator *em, size_t history_max, struct buf *out);

/* Writes the rows from `top` on, or with a negative top the screen. */
struct shared_frame;
void emulator_write_frame(const struct emulator *em, int64_t top, struct shared_frame *shared);
