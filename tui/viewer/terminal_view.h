/* A task's screen in a pane: its cells and scrollback, and the way in for keys and the mouse. */
#pragma once

#include "keymaps/action.h"
#include "session/protocol/client.h"
#include "tui/term/rect.h"
#include "tui/term/term.h"

struct terminal_view;

/* No handler may close the view. The task's bells and notifications go to the terminal unasked. */
struct terminal_view_handlers {
	void (*changed)(void *arg); /* Draw it again, at once: frames are already paced. */
	void (*message)(void *arg, const char *text); /* For the message line. */
	void (*ended)(void *arg);                     /* The task has no screen, or no longer. */
};

/* Attaches in the background, and again if the screen restarts. Task 0 is the agent. */
struct terminal_view *terminal_view_open(struct term *t, struct client *c, int task,
					 const struct terminal_view_handlers *on, void *arg);

/* Accepts NULL. Close it before the terminal and the client. */
void terminal_view_close(struct terminal_view *v);

/* Fills an area, whose size becomes the task's. If focused, the cursor is placed too. */
void terminal_view_draw(struct terminal_view *v, struct rect area, bool focused);

/*
 * Keys, pastes and focus changes are encoded as the task has asked, and end scrolling. The mouse
 * goes to the task if it wants it; otherwise the wheel scrolls, and dragging selects and copies.
 * After a press in the pane, send the drags and the release here wherever they are.
 */
void terminal_view_input(struct terminal_view *v, const struct input *in);

/* The task's own, safe to show; or "". */
const char *terminal_view_title(const struct terminal_view *v);

/*
 * Browsing holds the text still and gives it a cursor of its own. Any motion or search begins it,
 * as does ACTION_SCROLL. Returns false if the action is no motion.
 */
bool terminal_view_move(struct terminal_view *v, enum action motion);

/* Goes to the next match. Case counts only if text has a capital. */
void terminal_view_search(struct terminal_view *v, const char *text, bool backward);

void terminal_view_select(struct terminal_view *v); /* Starts a selection, or drops it. */
void terminal_view_copy(struct terminal_view *v);   /* The selection, or the cursor's line. */
void terminal_view_follow(struct terminal_view *v); /* Ends browsing. */

/* How many lines back the pane is, of how many. */
struct terminal_view_position {
	int back, history;
};
struct terminal_view_position terminal_view_position(const struct terminal_view *v);
