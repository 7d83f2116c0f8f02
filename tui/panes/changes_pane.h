/* The changes pane: the list of changed files, and the hunks of one of them. */
#pragma once

#include "tui/core/state.h"
#include "tui/panes/diff.h"
#include "tui/panes/file_list.h"
#include "tui/widgets/list.h"

struct changes {
	struct file_list files;
	struct diff diff;
	struct diff_loader *loader;
	struct syntax *syntax;
	struct list file_list, diff_list;
	int file;      /* The one whose hunks show, or -1. */
	json_t *path;  /* Its path, which outlasts its place in the list. */
	json_t *shown; /* What the hunks in `diff` were asked for with. */
	bool asking;
	bool side_by_side; /* Wherever there is room. */
	bool in_diff;      /* The keys move in the hunks rather than in the list. */
	bool follow;       /* Show the latest edit, */
	bool held;         /* unless the user is looking at something else. */

	/* What to do when the next file's hunks arrive. */
	enum { ARRIVE_TOP, ARRIVE_LAST_HUNK, ARRIVE_SEARCHING } arrival;
	bool backward;
	int files_to_search;
};

extern const struct panel changes_panel;

void changes_open(struct app *app);
void changes_close(struct app *app);
void changes_changed(struct app *app);

/* The focus has moved, so the pane follows the latest edit again. */
void changes_release(struct app *app);

/* The selected file, or NULL, and whether the hunks that show are those of its present version. */
json_t *changes_file(const struct app *app);
bool changes_up_to_date(const struct app *app);

/* The arguments that name the selected file and the comparison in an operation. */
json_t *changes_arguments(const struct app *app);

/* Lays the hunks out side by side or unified, for a width, and stays at the same line. */
void changes_arrange(struct changes *c, bool side_by_side, int width);

/* In changes_draw.c. */
void changes_draw(struct app *app, enum pane pane, bool focused);
