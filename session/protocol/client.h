/* A connection to a session's supervisor. The TUI and every subcommand go through it. */
#pragma once

#include "session/protocol/jsonl.h"

struct client;
struct settings;
struct start;

/*
 * Connects to the session of that name, or with NULL to this directory's latest. For a session that
 * has ended, a supervisor without a sandbox is started for as long as the connection lasts.
 * `loop` may be NULL if only client_call and client_wait will be used.
 */
struct client *client_open(const char *name, struct event_base *loop, struct err *e);
/* Connects only if the session of that record is listening. Otherwise NULL. */
struct client *client_connect(const json_t *record, struct event_base *loop);
/* Starts a session. Its first reply is the one to client_started. */
struct client *client_start(struct start start, const struct settings *settings,
			    struct event_base *loop, struct err *e);

/* For a connection that is not the supervisor's own socket: sees each message first. */
struct client_adapter {
	void (*message)(struct client_adapter *adapter, struct jsonl_message *m);
	void (*close)(struct client_adapter *adapter);
};

/* Takes sock, and the adapter unless that is NULL. */
struct client *client_over(const char *name, int sock, struct event_base *loop,
			   struct client_adapter *adapter);
struct client_adapter *client_adapter(const struct client *c); /* Accepts NULL. */
int client_socket(const struct client *c);                     /* Lent. */

/* Waits for {name} and, if headless, the agent's three pipes; or for {status, why}. */
int client_started(struct client *c, struct jsonl_message *reply, struct err *e);

void client_close(struct client *c); /* Accepts NULL. Not from within a callback. */

static inline void client_drop(struct client **c)
{
	client_close(*c);
}
#define AUTO_CLIENT __attribute__((cleanup(client_drop)))

const char *client_name(const struct client *c);

/* `event` gets each event's name and data, borrowed. `lost` says that the supervisor has gone. */
void client_listen(struct client *c, void (*event)(void *arg, const char *name, json_t *data),
		   void (*lost)(void *arg), void *arg);

/* A reply has "error" (and maybe "need") if the call failed, as it does if the supervisor goes. */
typedef void client_reply_fn(void *arg, struct jsonl_message *reply);

/* Take args (an object or NULL), and a copy of fd. `done` may be NULL. */
void client_send(struct client *c, const char *op, json_t *args, client_reply_fn *done, void *arg);
void client_send_fd(struct client *c, const char *op, json_t *args, int fd, client_reply_fn *done,
		    void *arg);

/* Drops the replies that are awaited with this arg, which may then be freed. */
void client_cancel(struct client *c, const void *arg);

/* Sends and waits. Returns the reply, or NULL with its error. Not from within a callback. */
json_t *client_call(struct client *c, const char *op, json_t *args, struct err *e);

/* The same with descriptors: fd may be -1. Free *reply with jsonl_message_free, even after failure.
 */
int client_call_fd(struct client *c, const char *op, json_t *args, int fd,
		   struct jsonl_message *reply, struct err *e);

/* A topic's present value. */
json_t *client_get(struct client *c, const char *topic, struct err *e);

/* Both connect as client_open does, for this one call or topic. */
json_t *client_call_once(const char *name, const char *op, json_t *args, struct err *e);
json_t *client_get_once(const char *name, const char *topic, struct err *e);

/* Waits for the socket once and runs callbacks. Returns -1 once the supervisor has gone. */
int client_wait(struct client *c);
