/* Calls to the supervisor. None waits for its reply. */
#pragma once

#include "tui/core/state.h"

/* A call owns what it points to, but for op. Any other member may be zero. */
struct rpc {
	const char *op;
	json_t *args;
	struct client *client; /* If not the window's own. It must outlive the call. */
	int fd;                /* Copied and sent along. */
	char *success;         /* What to say if it works. */

	void (*done)(struct app *app, const struct rpc *call, json_t *reply);
	int reply_fd;      /* The descriptor that came with the reply, lent to done; or -1. */
	json_t *about;     /* The item of a topic that it concerns, for done. */
	bool sees_failure; /* done gets a failure too, which otherwise goes to the message line. */
	/* done may open a prompt, so what is typed meanwhile is held back for that. */
	bool holds_keys;
};
#define RPC(...) ((struct rpc){ .op = __VA_ARGS__ })

void rpc_send(struct app *app, struct rpc call); /* Takes the call. */
struct rpc rpc_copy(const struct rpc *call);
void rpc_free(struct rpc *call);

bool rpc_holds_keys(const struct app *app);

/* Drops the calls that are open. The client must be closed before its loop runs again. */
void rpc_forget(struct app *app);
