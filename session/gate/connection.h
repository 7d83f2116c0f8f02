/*
 * One connection from the sandbox, from its question to its end. Everything that can happen to it
 * activates `turn`, which looks at the whole state and does what can be done. So nothing is called
 * back from below, and only a turn (or the supervisor) frees a connection.
 */
#pragma once

#include "session/gate/server.h"
#include "session/gate/sniff.h"
#include "session/gate/upstream.h"

enum connection_state {
	CONNECTION_DNS,
	CONNECTION_PREAMBLE, /* A proxy client has yet to say where it is going. */
	CONNECTION_ASKING,
	CONNECTION_OPENING,  /* Allowed. What it speaks, or whether the server is there, is not yet
			      * known.
			      */
	CONNECTION_REFUSING, /* Waiting to learn in which protocol to say so. */
	CONNECTION_RELAY,
	CONNECTION_HTTP1,
	CONNECTION_HTTP2,
	CONNECTION_CLOSING,
	CONNECTION_BROKEN,
	CONNECTION_GONE,
};

enum entrance { ENTERED_DIRECTLY, ENTERED_BY_CONNECT, ENTERED_BY_URL };

struct connection {
	struct server *server;
	int64_t id; /* 0 until it has been asked about. */
	enum connection_state state;
	enum entrance entrance;
	union address from;
	struct endpoint wanted;
	struct question question;
	struct event *turn, *timer;
	bool late; /* The timer has run out. */

	struct bufsock *client;
	struct sniff sniff;
	size_t sniffed;   /* How many bytes that verdict is about. */
	size_t forwarded; /* How many of them have been sent on before a verdict. */
	bool announced, lingering;

	bool terminate, http_only;
	bool confidential; /* Every check has been made that a secret's use needs. */
	struct strv secrets;
	struct upstream upstream;
	struct http1 *http1;
	struct http2 *http2;

	int refusal_status; /* Of the reply to every request, if there is a refusal. */
	char *refusal;

	int64_t reported;
	bool unreported;
	LIST_ENTRY(connection) all, moved;
};

/* Takes fd. `to` is NULL for a proxy client. */
void connection_open(struct server *s, int fd, const union address *from, const union address *to);

/* Resets both ends and frees it. Not from within its own turn: set CONNECTION_BROKEN there. */
void connection_abort(struct connection *c);

/* Sets `late` after ms. */
void connection_wait(struct connection *c, int ms);

/* Moves on to a state, which gets a turn of its own. */
void connection_enter(struct connection *c, enum connection_state state);

/* What the supervisor is told of a failure. It knows of those that are its own answer. */
enum report { REPORT_NOTHING, REPORT_REFUSED, REPORT_UNREACHABLE };
void connection_complain(const struct connection *c, enum report report, const char *reason);

/* The callback of the server's report_timer. */
void connection_report(evutil_socket_t fd, short what, void *server);
