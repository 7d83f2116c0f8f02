/* A window onto numbered rows, with or without a cursor. The owner keeps the rows. */
#pragma once

#include "keymaps/action.h"
#include "tui/term/input.h"
#include "tui/widgets/paint.h"

struct list {
	int count, cursor, top;
	bool cursorless; /* Keys move the window itself. */
	struct rect area;
};

/* Writes row `index`, for a list `width` wide. */
typedef void list_row_fn(const void *arg, int index, int width, struct line *out);

/* Takes a new place and length, and brings the cursor into view. */
void list_fit(struct list *l, struct rect area, int count);

/* False unless the action is a vertical motion. */
bool list_move(struct list *l, enum action action);

/* The wheel moves; a click selects. False if the event is elsewhere or does neither. */
bool list_mouse(struct list *l, const struct mouse *m);

/* Goes to the next row that holds text, round the end if need be. */
bool list_search(struct list *l, const char *text, bool backward, list_row_fn *row,
		 const void *arg);

/* `mark` is text to highlight, or NULL. */
void list_draw(const struct list *l, const struct paint *p, bool show_cursor, const char *mark,
	       list_row_fn *row, const void *arg);

/* Appends "↑3 ↓12" for the rows out of view, if any. */
void list_describe(const struct list *l, struct line *out);
