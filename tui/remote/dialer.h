/*
 * The process that holds a link to one machine for one client, and runs ssh again whenever it
 * drops. It is apart so that the link is kept up while the client waits, or has lent the terminal.
 * It stays after the client only for as long as it has ports to listen on.
 *
 * The client calls, as over a control socket:
 *   open {label} with a socket    a new stream
 *   take {stream}                 a socket for a stream that the other side has opened
 *   listen {host_port}            begins to listen, on any port for 0; replies with `host_port`
 *   forward {host_port, name, port}  where that port leads
 * Any call but `listen` has it connect. The client gets the event `state` {state, text, gone}, with
 * a value of enum remote_state.
 */
#pragma once

#include <stdbool.h>

#include "base/err.h"

enum remote_state { REMOTE_CONNECTING, REMOTE_UP, REMOTE_DOWN, REMOTE_OVER };

/* Returns the client's socket. If it `asks`, the first ssh may use the terminal. */
int dialer_start(const char *host, const char *program, bool asks, struct err *e);
