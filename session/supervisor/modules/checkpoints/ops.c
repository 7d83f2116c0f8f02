/* The control operations. Each is a job for the worker, some with the sandbox frozen around it. */
#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/mem.h"
#include "session/guard/record/log.h"
#include "session/guard/record/outer_log.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/core/journal.h"
#include "session/supervisor/modules/checkpoints/arguments.h"
#include "session/supervisor/modules/checkpoints/memory.h"
#include "session/supervisor/modules/checkpoints/open_files.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/checkpoints/user_git.h"
#include "session/supervisor/modules/guard/guarded.h"
#include "session/supervisor/modules/status/status.h"

static void run_with_mapped(struct operation *op, operation_step *next)
{
	if (op->session->box)
		activity_mapped(op->session, &op->job.mapped);
	operation_run(op, next);
}

static void checkpoint_done(struct operation *op)
{
	struct session *s = op->session;

	free(mem_take(&s->checkpoints->error));
	if (operation_failed(op)) {
		journal_add(s, "checkpoint-failed",
			    json_pack("{so}", "error", js_text(op->error.text)));
		err_wrap(&op->error, "the checkpoint failed");
		s->checkpoints->error = xstrdup(op->error.text);
	}
	control_changed(s, "checkpoints");
	operation_end(op);
}

static void checkpoint_seal(struct operation *op)
{
	memory_keep(op, checkpoint_done);
}

/* A checkpoint of a running sandbox is better than none, unless it is to have the processes. */
static void checkpoint_cut(struct operation *op)
{
	if (op->prompt)
		call_reply(mem_take(&op->prompt), NULL);
	if (operation_failed(op) && op->memory) {
		operation_end(op);
		return;
	}
	/* It would pass for saved work, without the changes that are still on the other machine. */
	if (operation_failed(op) && backend_elsewhere(op->session->row)) {
		checkpoint_done(op);
		return;
	}
	if (operation_failed(op))
		session_notice(op->session, "this checkpoint is of a running sandbox: %s",
			       op->error.text);
	op->error = (struct err){ 0 };
	run_with_mapped(op, op->memory ? checkpoint_seal : checkpoint_done);
}

/* A program whose write waits for the user cannot be frozen. The change log makes up for that. */
static bool must_not_freeze(const struct session *s)
{
	return s->checkpoints->recording.dir >= 0 && guarded_waiting(s);
}

static void checkpoint_freeze(struct operation *op)
{
	if (operation_failed(op))
		checkpoint_done(op);
	else if (op->memory)
		memory_save(op, checkpoint_cut);
	else if (must_not_freeze(op->session))
		checkpoint_cut(op);
	else
		operation_freeze(op, checkpoint_cut);
}

/* The lock is taken and most of the work is done before the freeze, so the agent hardly stops. */
static void checkpoint_gather(struct operation *op)
{
	if (op->session->box)
		operation_ask(op, JOB_GATHER, checkpoint_freeze);
	else
		checkpoint_freeze(op);
}

/*
 * Makes it a checkpoint of this moment, whenever it is taken: the worker takes out of its scan what
 * the log has later. That cannot be if one that comes before it has no epoch yet.
 */
static bool take_epoch(struct operation *op)
{
	struct checkpoints *c = op->session->checkpoints;
	const struct operation *earlier;

	if (c->recording.dir < 0 || !op->session->box || op->memory)
		return false;
	STAILQ_FOREACH (earlier, &c->operations, queued)
		if (earlier->job.kind == JOB_CHECKPOINT
			    ? earlier->job.epoch < 0
			    : earlier->job.kind >= JOB_ROLLBACK && !earlier->job.dry_run)
			return false;
	op->job.epoch = outer_log_take_epoch(c->recording.dir, 0);
	return op->job.epoch >= 0;
}

static void queue_checkpoint(struct operation *op, const char *reason)
{
	bool taken = op->session->checkpoints->opening && take_epoch(op);

	op->job.reason = reason;
	operation_queue(op, taken ? checkpoint_cut : checkpoint_gather, false);
}

void checkpoints_went_quiet(struct session *s)
{
	struct operation *op = operation_new(s, NULL, JOB_CHECKPOINT);

	op->job.label = xstrdup("after the agent's edits");
	queue_checkpoint(op, "quiet");
}

static bool can_freeze_now(const struct session *s)
{
	AUTO_FD int store = open(s->checkpoints->setup.store, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return STAILQ_EMPTY(&s->checkpoints->operations) && !must_not_freeze(s) &&
	       flock(store, LOCK_SH | LOCK_NB) == 0;
}

/* The client keeps the prompt from the agent until this is answered, so it waits for no worker. */
static void op_prompted(struct session *s, struct call *call, json_t *args)
{
	const char *text = js_str(args, "text", "");

	status_prompted(s, text);
	if (s->checkpoints->prompted)
		s->checkpoints->prompted(s);
	if (!s->box || !settings_bool(s->settings, "checkpoint.prompts")) {
		call_reply(call, NULL);
		return;
	}
	AUTO_FREE char *label = *text ? xasprintf("before: %s", text) : xstrdup("before a prompt");
	struct operation *op = operation_new(s, NULL, JOB_CHECKPOINT);

	op->job.reason = "prompt";
	op->job.label = arguments_label(label);
	if (can_freeze_now(s)) {
		op->prompt = call;
		operation_queue(op, checkpoint_freeze, false);
	} else {
		operation_queue(op, take_epoch(op) ? checkpoint_cut : checkpoint_gather, false);
		call_reply(call, NULL);
	}
}

static void restore_done(struct operation *op)
{
	struct session *s = op->session;
	const json_t *report = op->reply;

	s->checkpoints->writing = false;
	s->checkpoints->rolled_back = true;
	if (json_object_get(report, "saved"))
		journal_add(s, "rollback",
			    json_pack("{sO sO sO}", "id", json_object_get(report, "id"), "saved",
				      json_object_get(report, "saved"), "files",
				      json_object_get(report, "file_count")));
	else if (json_object_get(report, "does") && !json_object_get(report, "refusal"))
		journal_add(s, js_is(report, "does", "undo-apply") ? "apply-undone" : "apply",
			    json_pack("{sO sO sO* sO*}", "files",
				      json_object_get(report, "file_count"), "failed",
				      json_object_get(report, "failed"), "commits",
				      json_object_get(report, "commits"), "branch",
				      json_object_get(report, "branch")));
	checkpoints_sample(s);
	memory_roll_back(op);
}

static void restore_run(struct operation *op)
{
	struct session *s = op->session;
	struct checkpoints *c = s->checkpoints;

	if (operation_failed(op)) {
		err_wrap(&op->error, "nothing was changed");
		operation_end(op);
		return;
	}
	c->writing = !op->job.dry_run;
	(c->writing ? idleness_interrupt : idleness_sample)(&c->idleness, s);
	op->job.idle = c->idleness.spans;
	op->job.idle_count = c->idleness.count;
	run_with_mapped(op, c->writing ? restore_done : memory_roll_back);
}

static void restore_freeze(struct operation *op)
{
	if (operation_failed(op) || op->job.dry_run)
		restore_run(op);
	else
		operation_freeze(op, restore_run);
}

static void restore_lock(struct operation *op)
{
	if (op->session->box && !op->job.dry_run && !operation_failed(op))
		operation_ask(op, JOB_LOCK, restore_freeze);
	else
		restore_freeze(op);
}

static void restore_look(void *arg, UNUSED const struct err *why)
{
	struct operation *op = arg;

	if (op->job.kind == JOB_APPLY)
		user_git_ask(op, restore_lock);
	else
		open_files_find(op, restore_lock);
}

static void restore_begin(struct operation *op)
{
	struct session *s = op->session;
	struct err e = { 0 };

	op->next = operation_end;
	/* A preview freezes nothing, so the latest writes may still be in a synced copy. */
	if (op->job.dry_run && s->box)
		sandbox_settle(s->box, restore_look, op);
	else if (!op->job.dry_run && session_confirm_workspace(s, &e) < 0)
		operation_continue(op, &e);
	else
		restore_look(op, NULL);
}

static void add_topic(struct operation *op)
{
	json_object_set_new(op->reply, "data", checkpoints_list(op->session));
	operation_end(op);
}

static void ask(struct operation *op)
{
	if (op->job.kind == JOB_DIFF || op->job.kind == JOB_TREE)
		run_with_mapped(op, operation_end);
	else
		operation_run(op, op->job.kind == JOB_CHECKPOINTS ? add_topic : operation_end);
}

static int check(struct operation *op, const json_t *args, struct err *e)
{
	struct session *s = op->session;
	enum job_kind kind = op->job.kind;

	if ((kind == JOB_APPLY || kind == JOB_DISCARD) && !s->checkpoints->setup.real)
		return err_set(e, 0, "nothing is staged: session %s was not started with --staged",
			       s->name);
	op->memory = kind == JOB_CHECKPOINT && js_bool(args, "memory");
	if (arguments_read(args, &op->job, e) < 0)
		return -1;
	return kind == JOB_CHECKPOINT ? session_hold(s, e) : 0;
}

static void begin(struct session *s, struct call *call, enum job_kind kind, const json_t *args)
{
	struct operation *op = operation_new(s, call, kind);
	struct err e = { 0 };

	if (check(op, args, &e) < 0) {
		call_fail(call, &e);
		operation_free(op);
	} else if (kind == JOB_CHECKPOINT) {
		queue_checkpoint(op, "manual");
	} else {
		operation_queue(op, kind >= JOB_ROLLBACK ? restore_begin : ask, false);
	}
}

#define OP(name, kind)                                                                             \
	static void op_##name(struct session *s, struct call *call, json_t *args)                  \
	{                                                                                          \
		begin(s, call, kind, args);                                                        \
	}
OP(checkpoint, JOB_CHECKPOINT)
OP(checkpoints, JOB_CHECKPOINTS)
OP(rollback, JOB_ROLLBACK)
OP(undo, JOB_UNDO)
OP(revert, JOB_REVERT)
OP(apply, JOB_APPLY)
OP(discard, JOB_DISCARD)
OP(changes, JOB_CHANGES)
OP(hunks, JOB_HUNKS)
OP(diff, JOB_DIFF)
OP(tree, JOB_TREE)
OP(base, JOB_BASE)
OP(timeline, JOB_TIMELINE)
OP(unapplied, JOB_UNAPPLIED)

const struct op checkpoints_ops[] = {
	{ "checkpoint", op_checkpoint, true },
	{ "screen-prompted", op_prompted, false },
	{ "checkpoints", op_checkpoints, true },
	{ "rollback", op_rollback, true },
	{ "undo", op_undo, true },
	{ "revert", op_revert, true },
	{ "apply", op_apply, true },
	{ "discard", op_discard, true },
	{ "changes", op_changes, true },
	{ "hunks", op_hunks, true },
	{ "diff", op_diff, true },
	{ "tree", op_tree, true },
	{ "base", op_base, false },
	{ "timeline", op_timeline, true },
	{ "unapplied", op_unapplied, true },
	{ 0 },
};
