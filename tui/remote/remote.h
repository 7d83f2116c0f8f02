/*
 * Another machine, as a client sees it. It is less trusted than this one: nothing that it sends
 * names a file, a program or a port here. A session there is called HOST:NAME.
 */
#pragma once

#include "session/config/settings.h"
#include "session/protocol/client.h"
#include "tui/remote/dialer.h"

struct remote;

/* It connects when first used, without waiting. If it `asks`, ssh may use the terminal at first. */
struct remote *remote_open(const char *host, const struct settings *settings, bool asks,
			   struct event_base *loop, struct err *e);

/* It lasts until each holder has released it. Its clients are holders. */
struct remote *remote_hold(struct remote *r);
void remote_release(struct remote *r); /* Accepts NULL. */

const char *remote_host(const struct remote *r);
enum remote_state remote_state(const struct remote *r);
const char *remote_why(const struct remote *r); /* It is down or over. */
bool remote_was_up(const struct remote *r);
bool remote_is_gone(const struct remote *r);  /* Over, but a new link may work. */
bool remote_may_copy(const struct remote *r); /* To the clipboard. */

/* `changed` follows each change of state. It must call nothing here but the above. May be NULL. */
void remote_watch(struct remote *r, void (*changed)(void *arg, struct remote *r), void *arg);

/* Waits until it is first up. */
int remote_await(struct remote *r, struct err *e);

/* Waits until the state is known to be the present one. */
void remote_catch_up(struct remote *r);

/* A new stream of wire.h, and its first line, which it takes. Returns a socket, or -1. */
int remote_stream(struct remote *r, const char *label, json_t *wanted);

/* A socket for the stream that a member "stream" names, or -1. */
int remote_take(struct remote *r, const json_t *stream);

/* Listens on this machine. *host_port may be 0 for any. Follow it with remote_forward. */
int remote_listen(struct remote *r, unsigned short *host_port, struct err *e);

/* Leads that port to a session's, for as long as that is published. A NULL name closes it. */
void remote_forward(struct remote *r, unsigned short host_port, const char *name,
		    unsigned short port);

struct event_base *remote_loop(const struct remote *r);
