/* What main.c and viewer.c share. */
#pragma once

#include <sys/queue.h>

#include "session/screen/emulator.h"
#include "session/screen/messages.h"

struct signs {
	struct event *look;
	struct buf text; /* At the last look. */
	int64_t top;
	int64_t changed, rang, typed; /* When; 0 for not. */
	unsigned alerts;
	bool calls, told;
};

struct screen {
	struct event_base *loop;
	struct channel *supervisor;
	struct emulator *em;
	LIST_HEAD(, viewer) viewers; /* The one that was used last comes first. */
	bool synchronizing;          /* The task is in the midst of a synchronized update. */

	int terminal;
	struct event *readable, *writable, *resume, *overdue;
	struct evbuffer *queue; /* For the task. */
	size_t unread_replies;
	int64_t colours_until;
	struct buf waiting; /* Output that asks for colours. */
	struct buf modes;   /* As last reported. */
	int64_t started;
	bool prompted;         /* A message has been typed. */
	struct typing *typing; /* NULL unless a message is being typed. */
	struct signs signs;
	bool error_seen;
	int64_t error_row; /* The top of the screen at that time. */
};

void screen_type(struct screen *s, struct bytes bytes);
void screen_resize(struct screen *s, int rows, int cols);
void screen_knows_colours(struct screen *s);

/* The handlers of screen_message and screen_enter, and the way in for all other input. */
void typing_on_text(void *arg, struct message *m);
void typing_on_enter(void *arg, struct message *m);
void typing_other(struct screen *s, struct bytes bytes);

/* Notes output that is about to be drawn. The report follows by itself, unless it is hurried. */
void path_errors_note(struct screen *s, const char *bytes, size_t size);
void path_errors_report(struct screen *s);

/* Output has been drawn; or the user has sent these bytes. */
void signs_output(struct screen *s);
void signs_input(struct screen *s, struct bytes bytes);

/* The viewer frees itself when its client goes. */
void viewer_add(struct screen *s, struct screen_attach *attach);

/* The emulator has changed: each viewer gets a frame when it is due. */
void viewers_update(struct screen *s);
