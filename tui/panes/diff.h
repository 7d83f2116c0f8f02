/* One file's hunks as rows to show, unified or side by side, with the changed words marked. */
#pragma once

#include "base/js.h"
#include "tui/widgets/line.h"

struct diff_side {
	const json_t *line;    /* NULL where the other side has a line and this one has none. */
	const json_t *partner; /* The line that it replaces or is replaced by, or NULL. */
	int number;
};

struct diff_row {
	int hunk;
	bool heading;
	struct diff_side old, new; /* Unchanged lines are on both. */
};

/* Zero is empty. */
struct diff {
	json_t *reply; /* Of the `hunks` operation. */
	bool side_by_side;
	int shift; /* Columns scrolled off to the left. */
	int digits;
	struct diff_row *rows;
	size_t count, room;
};

/* Keeps reply, which may be NULL or the one that d already has. */
void diff_load(struct diff *d, json_t *reply, bool side_by_side);
void diff_free(struct diff *d);

/* The row of the first heading after (or before) `from`, or -1. */
int diff_next_hunk(const struct diff *d, int from, bool backward);

/* The first changed row that `earlier`, another reply, does not have. -1 if there is none. */
int diff_first_news(const struct diff *d, const json_t *earlier);

/* The number, in the new file, of the line nearest to a row. */
int diff_line_number(const struct diff *d, int row);

/* Whether a row holds text, as line_mark reads it. */
bool diff_row_has(const struct diff *d, int row, const char *text);

void diff_render(const void *diff, int index, int width, struct line *out); /* A list_row_fn. */
