#include "tui/core/rpc.h"

#include "tui/core/draw.h"
#include "tui/core/feedback.h"

struct open_rpc {
	LIST_ENTRY(open_rpc) entry;
	struct app *app;
	struct rpc call;
};

struct rpc rpc_copy(const struct rpc *call)
{
	struct rpc copy = *call;

	json_incref(copy.args);
	json_incref(copy.about);
	copy.success = call->success ? xstrdup(call->success) : NULL;
	return copy;
}

void rpc_free(struct rpc *call)
{
	json_decref(call->args);
	json_decref(call->about);
	free(call->success);
	*call = (struct rpc){ 0 };
}

void rpc_forget(struct app *app)
{
	for (struct open_rpc *open = LIST_FIRST(&app->calls), *next; open; open = next) {
		next = LIST_NEXT(open, entry);
		rpc_free(&open->call);
		free(open);
	}
	LIST_INIT(&app->calls);
}

bool rpc_holds_keys(const struct app *app)
{
	const struct open_rpc *open;

	LIST_FOREACH (open, &app->calls, entry)
		if (open->call.holds_keys)
			return true;
	return false;
}

static void on_reply(void *arg, struct jsonl_message *reply)
{
	AUTO_FREE char *error = js_bytes(json_object_get(reply->body, "error"));
	AUTO_FREE struct open_rpc *open = arg;
	struct rpc *call = &open->call;

	LIST_REMOVE(open, entry);
	call->reply_fd = reply->fds[0];
	if (!error && call->success)
		feedback_say(open->app, "%s", call->success);
	if (error && !call->sees_failure)
		feedback_fail(open->app, "%s", error);
	else if (call->done)
		call->done(open->app, call, reply->body);
	draw_soon(open->app);
	rpc_free(call);
}

void rpc_send(struct app *app, struct rpc call)
{
	struct open_rpc *open = xcalloc(1, sizeof *open);

	*open = (struct open_rpc){ .app = app, .call = call };
	LIST_INSERT_HEAD(&app->calls, open, entry);
	client_send_fd(call.client ? call.client : app->client, call.op, json_copy(call.args),
		       call.fd ? call.fd : -1, on_reply, open);
}
