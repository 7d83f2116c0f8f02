#include "session/supervisor/modules/checkpoints/operation.h"

#include <event2/event.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/checkpoints/arguments.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/guard/guarded.h"

/* A checkpoint of files loses little by a thaw, so it may keep the agent waiting no longer. */
enum { CHECKPOINT_FREEZE_MS = 10000 };

struct operation *operation_new(struct session *s, struct call *call, enum job_kind kind)
{
	struct operation *op = xcalloc(1, sizeof *op);

	*op = (struct operation){ .session = s, .call = call, .job = job_of(kind), .patch = -1 };
	return op;
}

void operation_free(struct operation *op)
{
	arguments_free(&op->job);
	json_decref(op->reply);
	fd_drop(&op->patch);
	free(op);
}

void operation_queue(struct operation *op, operation_step *first, bool urgent)
{
	struct checkpoints *c = op->session->checkpoints;
	struct operation *running = STAILQ_FIRST(&c->operations);

	op->next = first;
	if (running && urgent)
		STAILQ_INSERT_AFTER(&c->operations, running, op, queued);
	else
		STAILQ_INSERT_TAIL(&c->operations, op, queued);
	if (!running)
		first(op);
}

void operation_continue(void *arg, const struct err *why)
{
	struct operation *op = arg;

	if (why && !operation_failed(op))
		op->error = *why;
	op->next(op);
}

static void on_result(void *arg, struct message *reply, const struct err *why)
{
	struct operation *op = arg;
	struct job_result *result = reply ? reply->body : NULL;
	static const struct err nonsense = { 0,
					     "the checkpoint worker failed and did not say why" };

	op->asking = false;
	js_drop(&op->reply);
	if (result) {
		op->reply = json_loads(result->json, 0, NULL);
		op->patch = fd_take(&result->patch.fd);
		op->session->checkpoints->restarts = 0;
	}
	op->locked &= result != NULL;
	operation_continue(op, json_is_object(op->reply) ? NULL
			       : why && *why->text       ? why
							 : &nonsense);
}

void operation_ask(struct operation *op, enum job_kind kind, operation_step *next)
{
	struct checkpoints *c = op->session->checkpoints;
	struct job job = kind == op->job.kind ? op->job : job_of(kind);

	op->next = next;
	op->locked = kind == JOB_LOCK || kind == JOB_GATHER;
	if (c->gone.text[0]) {
		on_result(op, NULL, &c->gone);
		return;
	}
	op->asking = true;
	channel_call(helper_channel(c->worker), MESSAGE_AT(job, &job), job_result_layout, -1,
		     on_result, op);
}

void operation_run(struct operation *op, operation_step *next)
{
	operation_ask(op, op->job.kind, next);
}

void operation_frozen(void *arg, const struct err *why)
{
	struct operation *op = arg;
	struct checkpoints *c = op->session->checkpoints;
	bool brief = op->job.kind == JOB_CHECKPOINT && !op->memory;
	int64_t limit = c->setup.timeout_ms;

	c->frozen = !why;
	if (c->frozen)
		timer_start(c->freeze_timer, brief ? MIN(limit, CHECKPOINT_FREEZE_MS) : limit);
	operation_continue(op, why);
}

void operation_freeze(struct operation *op, operation_step *next)
{
	struct session *s = op->session;

	op->next = next;
	if (!s->box || s->checkpoints->frozen) {
		next(op);
		return;
	}
	checkpoints_sample(s);
	guarded_refuse_waiting(s);
	sandbox_freeze(s->box, operation_frozen, op);
}

/* Returns whether `done` will be called. */
static bool thaw(struct session *s, sandbox_done *done, void *arg)
{
	bool needed = s->checkpoints->frozen && s->box;

	s->checkpoints->frozen = false;
	event_del(s->checkpoints->freeze_timer);
	if (needed)
		sandbox_thaw(s->box, done, arg);
	return needed;
}

/* With a change log, a checkpoint is corrected for what the agent does meanwhile. */
void operation_overdue(UNUSED int fd, UNUSED short what, void *session)
{
	struct session *s = session;
	const struct operation *op = STAILQ_FIRST(&s->checkpoints->operations);

	thaw(s, NULL, NULL);
	session_notice(s, "this %s is taking too long, so the agent runs again meanwhile",
		       op->job.kind == JOB_CHECKPOINT ? "checkpoint" : "rollback");
}

static void on_thawed(void *op, UNUSED const struct err *why)
{
	checkpoints_sample(((struct operation *)op)->session);
	operation_end(op);
}

void operation_end(struct operation *op)
{
	struct session *s = op->session;
	struct operation *next = STAILQ_NEXT(op, queued);
	/* A worker was lost in a rollback, which the next finishes in the same freeze. */
	bool unfinished = next && next->job.kind == JOB_OPEN && op->job.kind != JOB_CHECKPOINT;

	if (op->locked) {
		operation_ask(op, JOB_UNLOCK, operation_end);
		return;
	}
	if (!unfinished && thaw(s, on_thawed, op))
		return;
	if (op->job.kind >= JOB_ROLLBACK && !op->job.dry_run && s->checkpoints->restored)
		s->checkpoints->restored(op);
	if (op->call && operation_failed(op))
		call_fail(op->call, &op->error);
	else if (op->call)
		call_reply_fds(op->call, json_incref(op->reply), &op->patch, op->patch >= 0);
	else if (operation_failed(op))
		session_notice(s, "%s", op->error.text);
	STAILQ_REMOVE_HEAD(&s->checkpoints->operations, queued);
	operation_free(op);
	if ((next = STAILQ_FIRST(&s->checkpoints->operations)))
		next->next(next);
}
