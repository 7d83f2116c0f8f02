/* Calls to the supervisor. None waits for its reply. */
#pragma once

#include "tui/core/state.h"

/* Gets the call's own arguments too, so that it can tell an answer that is no longer wanted. */
typedef void rpc_done_fn(struct app *app, json_t *args, json_t *reply);

void rpc_open(struct app *app);
void rpc_close(struct app *app); /* The client must be closed before its loop runs again. */

/* Takes args. A failure goes to the message line instead of `done`, which may be NULL. */
void rpc_send(struct app *app, const char *op, json_t *args, rpc_done_fn *done);

/* The same, but `done` gets failures too. fd is copied and sent along, unless it is -1. */
void rpc_try(struct app *app, const char *op, json_t *args, int fd, rpc_done_fn *done);

/*
 * Attaches a note to a call's arguments. It is not sent, and is there again for `done`. Takes it.
 */
void rpc_annotate(json_t *args, json_t *note);
json_t *rpc_note(const json_t *args);
