/* The TUI. It is a client like any other, and knows a session only through the control protocol. */
#pragma once

#include "keymaps/keymap.h"
#include "session/config/settings.h"
#include "session/protocol/client.h"

/* Loads the keymap that the settings choose. Free *map even after failure. */
int app_keymap(const struct settings *s, struct keymap *map, struct err *e);

/* Checks the keymap and the terminal before a session starts, and gives the agent pane's size. */
int app_check(const struct settings *s, unsigned short *rows, unsigned short *cols, struct err *e);

/*
 * Runs until the user detaches (*ending stays NULL) or the session ends (*ending is the data of its
 * `exit` event, for the caller to release). The terminal is restored either way. *client must be on
 * `loop`, is replaced when the user switches to another session, and is good only for its name and
 * for closing afterwards. It is NULL, before or after, for the board alone.
 */
int app_run(struct client **client, struct event_base *loop, const struct settings *s,
	    json_t **ending, struct err *e);

/* The same, with a connection to another machine that has been made already. */
struct remote;
int app_run_beside(struct remote *remote, struct client **client, struct event_base *loop,
		   const struct settings *s, json_t **ending, struct err *e);
