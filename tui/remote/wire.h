/*
 * What `--host` and `serve` say over their link. It is private to each release.
 *
 * The user's machine opens a stream for each job. But for WIRE_CONNECT, a stream carries lines of
 * JSON as the control socket does, and the first says what is wanted, with the `version`. The event
 * `refused` {text, version} is the last on a stream that cannot be served.
 *
 * The remote machine opens streams only to stand for descriptors. Their label is a number, which a
 * message then has in `stream`. They are joined to nothing until that message is acted on.
 */
#pragma once

/*
 * {argv, host, by_name, dir, needs_dir, env, stdio, rows, cols, pane_rows, pane_cols}: runs a
 * subcommand. `stdio` has a letter of enum wire_stdio for each of the three. Its events are
 * `streams`, those of serving.h, and `exit` {status}. Its operations are `task-signal`,
 * `task-resize` and `lend`.
 */
#define WIRE_COMMAND "command"
/* {name, dir, ended, port, host_port}: a control connection. A file in a reply comes in `file`. */
#define WIRE_SESSION "session"
/* {}: the event `sessions` has every record, now and after each change. */
#define WIRE_ROSTER "roster"
/* With the session and the port after it: one connection to a published port. */
#define WIRE_CONNECT "connect"

#define WIRE_VERSION BELLGLASS_VERSION

enum wire_stdio {
	WIRE_NOTHING = '-',
	WIRE_PIPE = 'p',
	WIRE_LINES = 'l',    /* A terminal that passes bytes as they are. */
	WIRE_TERMINAL = 't', /* The controlling one, which is first. */
	WIRE_SAME = '=',     /* As the one before. */
};

enum {
	WIRE_SILENCE_MS = 10000,
	WIRE_LINGER_MS = 24 * 3600 * 1000, /* How long each side waits for the other to return. */
	WIRE_EXIT_GONE = 3,                /* Of `serve --resume`, if there is no such link. */
	WIRE_FILE_MAX = 10 << 20,
};
