/* A task's screen in a pane: its cells and scrollback, and the way in for keys and the mouse. */
#pragma once

#include "session/protocol/client.h"
#include "tui/term/term.h"

struct view;

/* No handler may close the view. The task's bells and notifications go to the terminal unasked. */
struct view_handlers {
	void (*changed)(void *arg); /* Draw it again, at once: frames are already paced. */
	void (*message)(void *arg, const char *text); /* For the message line; safe to show. */
	void (*ended)(void *arg);                     /* The task has no screen, or no longer. */
};

/* Attaches in the background, and again if the screen restarts. Task 0 is the agent. */
struct view *view_open(struct term *t, struct client *c, int task, const struct view_handlers *on,
		       void *arg);
void view_close(struct view *v); /* Accepts NULL. Close it before the terminal and the client. */

/*
 * Fills a rectangle of win, whose size becomes the task's. If focused, the cursor is placed too.
 * Windows that are refreshed later may cover it.
 */
void view_draw(struct view *v, WINDOW *win, int top, int left, int rows, int cols, bool focused);

/*
 * Keys, pastes and focus changes are encoded as the task has asked, and end scrolling. The mouse
 * goes to the task if it wants it; otherwise the wheel scrolls, and dragging selects and copies.
 * After a press in the pane, send the drags and the release here wherever they are.
 */
void view_input(struct view *v, const struct input *in);

const char *view_title(const struct view *v); /* The task's own, safe to show; or "". */

/*
 * Browsing holds the text still and gives it a cursor of its own. Any motion or search begins it.
 */
enum view_motion {
	VIEW_STAY,
	VIEW_UP,
	VIEW_DOWN,
	VIEW_LEFT,
	VIEW_RIGHT,
	VIEW_WORD_BACK,
	VIEW_WORD_NEXT,
	VIEW_LINE_START,
	VIEW_LINE_END,
	VIEW_HALF_UP,
	VIEW_HALF_DOWN,
	VIEW_PAGE_UP,
	VIEW_PAGE_DOWN,
	VIEW_TOP,
	VIEW_BOTTOM,
};
void view_move(struct view *v, enum view_motion motion);

/* Goes to the next match; NULL repeats the last text. Case counts only if text has a capital. */
void view_search(struct view *v, const char *text, bool backward);

void view_select(struct view *v); /* Starts a selection at the cursor, or drops it. */
void view_copy(struct view *v);   /* The selection, or else the cursor's line, to the clipboard. */
void view_follow(struct view *v); /* Ends browsing. */

/* How many lines back the pane is, of how many. */
struct view_position {
	int back, history;
};
struct view_position view_position(const struct view *v);
