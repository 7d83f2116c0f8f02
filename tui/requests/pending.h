/*
 * The request in the bar, and answers. An answer goes to the request that was on the screen when
 * the user began to give it, or to none.
 */
#pragma once

#include "tui/core/state.h"

struct request_lines {
	struct line above, queue; /* For the upper border: who asks or a warning, and "1 of 3". */
	struct line question;
	struct line keys; /* Empty if they fitted beside the question. */
};

void pending_open(struct app *app);
void pending_close(struct app *app);
void pending_changed(struct app *app);

/* The one that the bar is for, or NULL. */
json_t *pending_current(const struct app *app);

/* Writes it out, which counts as showing it until pending_hide. */
void pending_render(struct app *app, int width, struct request_lines *out);
void pending_hide(struct app *app);

/* The user has begun a key sequence that may answer what is shown. */
void pending_aim(struct app *app);

/* The user is at the keyboard, so the next new request deserves an alert again. */
void pending_attended(struct app *app);

/* False unless the action answers the request or moves on to the next. */
bool pending_act(struct app *app, enum action action, const char *argument);

/*
 * Gives a row of the egress pane one of the answers ACTION_ALLOW to ACTION_DENY_ALWAYS. A held
 * write is shown first, except by pending_send, which is for a caller that has shown it.
 */
void pending_answer(struct app *app, const json_t *row, enum action answer, const char *limits);
void pending_send(struct app *app, const json_t *row, enum action answer, const char *limits);

/* As pending_send, for a request that came over another connection. */
void pending_send_to(struct app *app, struct client *to, const json_t *row, enum action answer);

/* Appends a row's subject within `width`, losing the start of a host rather than its domain. */
void pending_add_subject(struct line *out, enum tone tone, const json_t *row, int width);

/* Appends a verdict's sign, and returns its tone. */
enum tone pending_add_verdict(struct line *out, const json_t *row);

/* inspect_dialog.c and write_dialog.c */
void inspect_request(struct app *app); /* The one in the bar. */
void inspect_row(struct app *app, int64_t id);

/* A held write, by its request's id. write_allow shows it first, and allows it once it was seen. */
void write_show(struct app *app, int64_t id);
bool write_is_shown(const struct app *app, int64_t id);
void write_allow(struct app *app, int64_t id);
