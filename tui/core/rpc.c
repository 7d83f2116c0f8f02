#include "tui/core/rpc.h"

#include <sys/queue.h>

#include "tui/core/draw.h"
#include "tui/core/feedback.h"

#define NOTE "client-note"

struct errand {
	LIST_ENTRY(errand) link;
	struct app *app;
	json_t *args;
	rpc_done_fn *done;
	bool sees_failure;
};

struct rpc {
	LIST_HEAD(, errand) errands;
};

void rpc_open(struct app *app)
{
	app->rpc = xcalloc(1, sizeof *app->rpc);
}

void rpc_close(struct app *app)
{
	for (struct errand *errand = LIST_FIRST(&app->rpc->errands), *next; errand; errand = next) {
		next = LIST_NEXT(errand, link);
		json_decref(errand->args);
		free(errand);
	}
	mem_drop(&app->rpc);
}

static void on_reply(void *arg, struct jsonl_message *reply)
{
	AUTO_FREE struct errand *errand = arg;
	AUTO_JSON json_t *args = errand->args;
	struct app *app = errand->app;

	LIST_REMOVE(errand, link);

	AUTO_FREE char *error = js_bytes(json_object_get(reply->body, "error"));

	if (error && !errand->sees_failure)
		feedback_fail(app, "%s", error);
	else if (errand->done)
		errand->done(app, args, reply->body);
	draw_soon(app);
}

static void dispatch(struct app *app, const char *op, struct errand plan, int fd)
{
	struct errand *errand = xmemdup(&plan, sizeof plan);

	errand->app = app;
	if (!errand->args)
		errand->args = json_object();
	LIST_INSERT_HEAD(&app->rpc->errands, errand, link);

	json_t *sent = json_copy(errand->args);

	json_object_del(sent, NOTE);
	client_send_fd(app->client, op, sent, fd, on_reply, errand);
}

void rpc_send(struct app *app, const char *op, json_t *args, rpc_done_fn *done)
{
	dispatch(app, op, (struct errand){ .args = args, .done = done }, -1);
}

void rpc_try(struct app *app, const char *op, json_t *args, int fd, rpc_done_fn *done)
{
	dispatch(app, op, (struct errand){ .args = args, .done = done, .sees_failure = true }, fd);
}

void rpc_annotate(json_t *args, json_t *note)
{
	json_object_set_new(args, NOTE, note);
}

json_t *rpc_note(const json_t *args)
{
	return json_object_get(args, NOTE);
}
