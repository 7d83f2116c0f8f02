/* One file's hunks as rows of the screen: wrapped, unified or side by side, and with comments. */
#pragma once

#include "base/js.h"
#include "tui/widgets/line.h"

struct diff_line {
	const char *text; /* Raw, and ended by a NUL. It may hold NULs too. */
	uint32_t size;
	int hunk;
	int old_number, new_number; /* 0 on a side that lacks it. */
	int partner; /* The index of the line that it replaces or is replaced by, or 0. */
	char kind;   /* '+', '-', ' ', '\\', or '@' for a hunk's heading. */
	bool commented;
	bool compared, coloured; /* Its marks have DIFF_CHANGED, and their inks. */
};

struct diff_side {
	struct diff_line *line; /* NULL where the other side has a line and this one has none. */
	int number;
	uint32_t from, to; /* The bytes that this row shows. */
};

struct diff_row {
	int hunk;
	bool heading;
	int part; /* Which of its line's or its comment's rows it is. A heading has its line's
		     index. */
	const json_t *comment; /* If the row is one's. Its sides are then those of the row above. */
	struct diff_side old, new; /* Unchanged lines are on both. */
};

enum { DIFF_CHANGED = 0x80 };

/* Zero is empty. */
struct diff {
	json_t *reply; /* Of the `hunks` operation. */
	json_t *comments;
	struct buf text;
	uint8_t *marks; /* For each byte of text: an ink, and DIFF_CHANGED in a changed word. */
	struct diff_line *lines;
	size_t line_count;
	unsigned serial; /* Changes with the text. */
	int news;        /* The first changed line that the text before lacked, or -1. */

	bool side_by_side;
	int width, digits; /* A width of 0 wraps nothing. */
	struct diff_row *rows;
	size_t count, room;

	/* How far loading has come: the bytes that are lines, and the lines that are rows. */
	size_t read, laid;
	int next_hunk, next_old, next_new;
};

/* Keeps reply, and takes the hunks in the unified format. Either may be NULL. */
void diff_load(struct diff *d, json_t *reply, struct buf *text);
void diff_free(struct diff *d);

/*
 * The same in parts. Begin with a zeroed diff, fill its text, and step until that returns false.
 * diff_adopt moves the result into d, and leaves d's old text in `loaded`, to be freed.
 */
void diff_begin(struct diff *loading, json_t *reply, const struct diff *like);
bool diff_step(struct diff *loading);
void diff_adopt(struct diff *d, struct diff *loaded);

void diff_arrange(struct diff *d, bool side_by_side, int width);

/*
 * Keeps an array of {line, side, label, text}, or NULL. Each is drawn under its line, which is the
 * new file's unless `side` is "old", or at the top if no hunk has that line.
 */
void diff_set_comments(struct diff *d, json_t *comments);

/* The row of the first heading after (or before) `from`, or -1. */
int diff_next_hunk(const struct diff *d, int from, bool backward);

/* From a row to the index of its line, and back to the line's first row. -1 for none. */
int diff_line_at(const struct diff *d, int row);
int diff_row_of(const struct diff *d, int line);

/* The number, in the new file, of the line nearest to a row. */
int diff_line_number(const struct diff *d, int row);

/* Whether text begins in a row. Case counts only if it has a capital. */
bool diff_row_has(const struct diff *d, int row, const char *text);

/* In diff_rows.c. */
void diff_lay_out(struct diff *d);
bool diff_lay_out_more(struct diff *d);                /* Returns whether lines are left. */
int diff_side_width(const struct diff *d, bool right); /* With its number and its sign. */
int diff_gutter(const struct diff *d);                 /* The columns of a line's number. */
int diff_text_width(const struct diff *d, int side_width);
void diff_comment_line(const json_t *comment, struct line *out);

/* In diff_render.c. A list_row_fn, for the width that was arranged. */
void diff_render(const void *diff, int index, int width, struct line *out);
