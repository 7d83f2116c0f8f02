/* The supervisor's side of the control protocol, which docs/reference/protocol.md describes. */
#pragma once

#include "session/supervisor/core/session.h"

/* Each of these answers a call and frees it, whether or not its client is still there. */
void call_reply(struct call *call, json_t *result); /* Takes an object, or NULL for none. */
void call_reply_fds(struct call *call, json_t *result, const int *fds, size_t count); /* Copied. */
void call_fail(struct call *call, const struct err *e);
PRINTF(2, 3) void call_refuse(struct call *call, const char *fmt, ...);

/* Fails, with a word that tells the client what to send with its next try: "passphrase". */
void call_need(struct call *call, const char *need, const struct err *e);

/* Takes a descriptor that came with the call. -1 if there is none. */
int call_take_fd(struct call *call, size_t index);

/* Asks to be told if the client goes before the answer, which is still owed. */
void call_when_abandoned(struct call *call, void (*abandoned)(void *arg), void *arg);

/* Somebody is with the session for as long as that call's client stays connected. */
void call_attend(struct call *call);
bool control_attended(const struct session *s);

/* Runs an operation for the supervisor itself. Takes args; `done` borrows the reply. */
void control_call(struct session *s, const char *op, json_t *args,
		  void (*done)(void *arg, json_t *reply), void *arg);

/* Cancels `done` for the calls that were made with arg. */
void control_forget(struct session *s, const void *arg);

/* Says that a topic has changed. Cheap: it is described later, once, and only if it is watched. */
void control_changed(struct session *s, const char *topic);
bool control_watched(const struct session *s, const char *topic);

/*
 * Takes the socket of the client that started the supervisor, which watches "notice", "progress"
 * and "exit". Returns call number 0, whose answer tells it how the start went.
 */
struct call *control_open(struct session *s, int starter);

/* Without a listener, the loop ends once the last client has gone and every call is answered. */
int control_listen(struct session *s, const char *path, struct err *e);
void control_serve(struct session *s); /* Until then, those who connect wait. */
void control_unlisten(struct session *s);

/* Sends an event to the clients that watch `name`. Borrows data. */
void control_event(struct session *s, const char *name, json_t *data);

/* Writes out what clients have yet to read, within a deadline, and drops them. */
void control_close(struct session *s);
