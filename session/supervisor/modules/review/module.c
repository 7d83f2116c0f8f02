/* The module that sends messages to the agent, and keeps review comments until they are sent. */
#include <string.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/units.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/checkpoints/arguments.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/review/comments.h"
#include "session/supervisor/modules/review/compose.h"
#include "session/supervisor/modules/review/state.h"

struct delivery {
	struct session *session;
	struct call *call;
	json_t *told; /* The comments that go with it, or NULL. */
};

/* One that was edited on the way stays, to be sent again. */
static int forget_told(struct session *s, const json_t *told, struct err *e)
{
	AUTO_COMMENTS struct comments c;
	json_t *sent;
	size_t i;

	if (comments_open(&c, s, e) < 0)
		return -1;
	json_array_foreach (told, i, sent) {
		int index = comments_find(&c, js_int(sent, "id", 0), &(struct err){ 0 });

		if (index >= 0 && strcmp(js_str(json_array_get(c.list, (size_t)index), "text", ""),
					 js_str(sent, "text", "")) == 0)
			json_array_remove(c.list, (size_t)index);
	}
	return comments_save(&c, e);
}

static void on_delivered(void *arg, const struct err *why)
{
	AUTO_FREE struct delivery *d = arg;
	AUTO_JSON json_t *told = d->told;
	struct err e = { 0 };

	if (told)
		d->session->review->sending = false;
	if (!why && told && forget_told(d->session, told, &e) < 0)
		session_notice(d->session, "the comments were sent, but are still listed: %s",
			       e.text);
	if (why)
		call_fail(d->call, why);
	else
		call_reply(d->call, json_pack("{sI}", "sent", (json_int_t)json_array_size(told)));
}

/* Takes `told`. The user's own text comes last, where nothing in it can uncover a quoted line. */
static void deliver(struct session *s, struct call *call, json_t *told, const char *text,
		    const char *label)
{
	struct delivery *d = xcalloc(1, sizeof *d);
	AUTO_BUF struct buf message = { 0 };

	*d = (struct delivery){ s, call, told };
	if (told) {
		s->review->sending = true;
		compose_review(s, told, &message);
	}
	if (text)
		buf_printf(&message, "%s%s", told ? "\n\n" : "", text);
	outbox_send(s->review->outbox, message.data, label, on_delivered, d);
}

/* The reverts that the agent has not heard of, or NULL. Its own commands must come first. */
static json_t *reverts_for(struct session *s, const char *text)
{
	AUTO_COMMENTS struct comments c = { .lock = -1 };
	AUTO_JSON json_t *reverts = json_array();
	json_t *comment;
	size_t i;

	if (!outbox_has_agent(s) || strchr("/!", *text) || s->review->sending ||
	    comments_open(&c, s, &(struct err){ 0 }) < 0)
		return NULL;
	json_array_foreach (c.list, i, comment)
		if (js_is(comment, "kind", "revert"))
			json_array_append(reverts, comment);
	return json_array_size(reverts) ? json_incref(reverts) : NULL;
}

/* Nothing is added to what the user types, so such a prompt goes without the reverts. */
static void remind(struct session *s)
{
	AUTO_COMMENTS struct comments c = { .lock = -1 };
	json_t *comment;
	size_t i;

	if (!s->review || s->review->sending || comments_open(&c, s, &(struct err){ 0 }) < 0)
		return;
	int64_t earlier = s->review->reminded;

	json_array_foreach (c.list, i, comment)
		if (js_is(comment, "kind", "revert"))
			s->review->reminded = MAX(s->review->reminded, js_int(comment, "id", 0));
	if (s->review->reminded > earlier)
		session_notice(s, "the agent has not been told what you reverted; send that from "
				  "the changes pane");
}

static void op_send(struct session *s, struct call *call, json_t *args)
{
	AUTO_FREE char *text = comment_ops_text(args);

	if (!text || strlen(text) > OUTBOX_TEXT_MAX)
		call_refuse(call, "send needs a text that is not empty, of at most 1 MiB");
	else
		deliver(s, call, reverts_for(s, text), text, text);
}

static json_t *all_to_tell(struct session *s, struct err *e)
{
	AUTO_COMMENTS struct comments c;

	if (comments_open(&c, s, e) < 0)
		return NULL;
	if (!s->review->outbox)
		err_set(e, 0, "the session ended before the comments were sent");
	else if (s->review->sending)
		err_set(e, 0, "comments are being sent already; try again in a moment");
	else if (!json_array_size(c.list))
		err_set(e, 0, "there are no comments to send");
	else
		return json_incref(c.list);
	return NULL;
}

static void on_located(struct operation *op)
{
	json_t *told = operation_failed(op) ? NULL : all_to_tell(op->session, &op->error);
	long long count = (long long)json_array_size(told);
	AUTO_FREE char *label = xasprintf("%lld review comment%s", count, units_plural(count));

	if (told)
		deliver(op->session, mem_take(&op->call), told, NULL, label);
	operation_end(op);
}

static void op_send_comments(struct session *s, struct call *call, UNUSED json_t *args)
{
	comment_ops_locate(s, call, on_located);
}

static void run_job(struct operation *op)
{
	operation_run(op, operation_end);
}

static void op_reviewed(struct session *s, struct call *call, json_t *args)
{
	struct operation *op = operation_new(s, call, JOB_REVIEWED);
	struct err e = { 0 };

	if (arguments_read(args, &op->job, &e) == 0 && session_hold(s, &e) == 0) {
		operation_queue(op, run_job, false);
		return;
	}
	call_fail(call, &e);
	operation_free(op);
}

static json_t *describe_comments(struct session *s)
{
	AUTO_COMMENTS struct comments c;

	return comments_open(&c, s, &(struct err){ 0 }) < 0 ? json_array()
							    : comments_describe(&c, false);
}

static int reopen(struct session *s, UNUSED struct err *e)
{
	s->review = xcalloc(1, sizeof *s->review);
	s->review->drafts = json_array();
	s->checkpoints->restored = comment_ops_restored;
	return 0;
}

static int prepare(struct session *s, struct err *e)
{
	reopen(s, e);
	s->review->outbox = outbox_new(s);
	s->checkpoints->prompted = remind;
	return 0;
}

static void close_outbox(struct session *s)
{
	if (s->review && s->review->outbox)
		outbox_free(mem_take(&s->review->outbox));
}

/* The worker outlasts this module, but by then can only fail what it was asked. */
static void close_review(struct session *s)
{
	close_outbox(s);
	if (s->review)
		json_decref(s->review->drafts);
	free(mem_take(&s->review));
}

static const struct op ops[] = {
	{ "send", op_send, false },
	{ "reviewed", op_reviewed, true },
	{ "comment", comment_ops_add, true },
	{ "comment-edit", comment_ops_edit, true },
	{ "comment-remove", comment_ops_remove, true },
	{ "comments", comment_ops_list, true },
	{ "comments-send", op_send_comments, false },
	{ 0 },
};

static const struct topic topics[] = {
	{ "comments", describe_comments, .when_ended = true },
	{ 0 },
};

const struct module review_module = {
	.ops = ops,
	.topics = topics,
	.prepare = prepare,
	.sandbox_gone = close_outbox,
	.reopen = reopen,
	.close = close_review,
};
