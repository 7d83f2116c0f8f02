/* The supervisor's side of the control protocol, which docs/scripting.md describes. */
#pragma once

#include "session/session.h"

/* Each of these answers a call and frees it, whether or not its client is still there. */
void call_reply(struct call *call, json_t *result); /* Takes an object, or NULL for none. */
void call_reply_fds(struct call *call, json_t *result, const int *fds, size_t count); /* Copied. */
void call_fail(struct call *call, const struct err *e);
PRINTF(2, 3) void call_refuse(struct call *call, const char *fmt, ...);

/* Fails, with a word that tells the client what to send with its next try: "passphrase". */
void call_need(struct call *call, const char *need, const struct err *e);

/* Takes a descriptor that came with the call. -1 if there is none. */
int call_take_fd(struct call *call, size_t index);

/* Says that a topic has changed. Cheap: it is described later, once, and only if it is watched. */
void control_changed(struct session *s, const char *topic);
bool control_watched(const struct session *s, const char *topic);

int control_open(struct session *s, int listener, struct err *e); /* Takes it; -1 for none. */
void control_adopt(struct session *s, int sock);                  /* Takes a connected client. */

/* Sends an event to the clients that watch `name`. Borrows data. */
void control_event(struct session *s, const char *name, json_t *data);

/* Writes out what clients have yet to read, within a deadline, and drops them. */
void control_close(struct session *s);
