/* What terminal_view.c, browse.c and feed.c share. */
#pragma once

#include "session/screen/messages.h"
#include "tui/term/paint_cells.h"
#include "tui/viewer/terminal_view.h"
#include "tui/viewer/typed.h"

struct browse {
	bool on;
	bool by_mouse;     /* Then it has no cursor, and ends at the bottom. */
	int64_t top, back; /* back: how far that was from the screen's, in the last frame. */
	struct position cursor, anchor; /* The anchor is the other end of a selection or a match. */
	bool selecting, matched, dragging;
	int64_t click_until; /* When a second click would no longer be a double one. */
	char *needle;
};

enum enter_wait { ENTER_FREE, ENTER_FOR_ECHO, ENTER_FOR_PAUSE, ENTER_FOR_IMAGE, ENTER_FOR_KEY };

struct terminal_view {
	struct term *term;
	struct client *client;
	int task;
	struct terminal_view_handlers on;
	void *arg;

	bool clipboard;
	char *workspace; /* NULL on a row with no boundary, where the task sees all that the user
			    does. */
	bool paste_key;  /* The task is an agent, to which Ctrl-V means the clipboard's image. */
	struct channel *channel; /* NULL while it is not attached. */
	bool remote;
	struct shared_frame *shared;
	struct frame frame;
	struct painted painted;
	struct rect area;
	struct point skip;
	unsigned colours_sent;
	char *title;
	int64_t quiet_until[EFFECT_KINDS];

	struct browse browse;
	struct typed typed, prompt; /* What is being typed, and what has just been submitted. */
	struct buf held; /* Input that waits: for the screen, or behind a prompt's Enter. */
	enum enter_wait waiting;
	struct image_paste *image; /* While an image is carried in, */
	struct buf instead_of;     /* the input that asked for it waits here. */
	struct event *patience;    /* Ends that wait. */
	struct event *silence;     /* Runs from a key until the next frame. */
};

/* terminal_view.c */
void view_send(struct terminal_view *v, struct message m); /* If it is attached. */
PRINTF(2, 3) void view_say(struct terminal_view *v, const char *fmt, ...);

/* Copies text without its controls. Returns how many bytes that left. */
size_t view_to_clipboard(struct terminal_view *v, const char *text, size_t size);

/* Text without its spaces and controls, which terminals change in a paste. To be freed. */
char *view_squeezed(const char *text, size_t size);

/* feed.c */
void feed_init(struct terminal_view *v);
void feed_close(struct terminal_view *v);   /* Sends what is still held. */
void feed_release(struct terminal_view *v); /* After a frame: sends what need wait no more. */

/* browse.c. The mouse's place is within the pane. */
void browse_mouse(struct terminal_view *v, const struct mouse *m);
void browse_frame(struct terminal_view *v, bool renumbered);
void browse_mark(const struct terminal_view *v, struct painting *p);
