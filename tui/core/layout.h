/* Where the panes go: terminals in one group, changes and egress in another, beside or below. */
#pragma once

#include "tui/term/rect.h"

enum pane { PANE_AGENT, PANE_SHELL, PANE_CHANGES, PANE_EGRESS, PANES };
enum divider { DIVIDER_GROUPS, DIVIDER_TERMINALS, DIVIDER_SIDE, DIVIDERS };
enum { LAYOUT_ROWS_MIN = 10, LAYOUT_COLS_MIN = 40, LAYOUT_WIDE = 80 };

struct split {
	struct rect whole; /* Empty unless both of its halves show. */
	bool upright;
	int at; /* The divider's column or row. */
};

struct layout {
	/* What the user has chosen. */
	bool hidden[PANES];
	bool zoomed;
	enum pane focus;
	/* Thousandths before each divider, level and upright; 0 is usual. */
	int share[DIVIDERS][2];

	/* What layout_plan makes of it. A frame includes its borders, and is empty if not shown. */
	bool cramped; /* The window is too small for anything but the focused terminal. */
	struct rect body, bar, frames[PANES];
	struct split splits[DIVIDERS];
};

/* The usual layout, which has no shell. */
struct layout layout_usual(void);
void layout_plan(struct layout *l, int rows, int cols);

/* The next pane that is not hidden, forward (1) or backward (-1). */
enum pane layout_neighbour(const struct layout *l, int step);

/* Moves the nearest upright or level divider of the focused pane. False if it has none. */
bool layout_nudge(struct layout *l, bool upright, int cells);

/* The divider or pane at a cell, or DIVIDERS or PANES. A top border belongs to its pane. */
enum divider layout_divider_at(const struct layout *l, int row, int col);
enum pane layout_pane_at(const struct layout *l, int row, int col);

void layout_drag(struct layout *l, enum divider divider, int row, int col);
