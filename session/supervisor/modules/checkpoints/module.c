/* The module that keeps checkpoints and follows the workspace's changes. */
#include <event2/event.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/timer.h"
#include "session/guard/record/log.h"
#include "session/guard/record/outer_log.h"
#include "session/records/lasting.h"
#include "session/records/store_record.h"
#include "session/supervisor/core/control.h"
#include "session/supervisor/modules/checkpoints/memory.h"
#include "session/supervisor/modules/checkpoints/open_files.h"
#include "session/supervisor/modules/checkpoints/staged.h"
#include "session/supervisor/modules/checkpoints/state.h"
#include "session/supervisor/modules/checkpoints/user_git.h"
#include "session/upkeep/upkeep.h"

enum { RESAMPLE_MS = 200, FIRST_SCAN_PATIENCE_MS = 1000, LAST_SCAN_PATIENCE_MS = 3000 };

static int save(struct session *s, struct err *e)
{
	idleness_save(&s->checkpoints->idleness, s, s->checkpoints->saved);
	return lasting_save(s->dir, STORE_RECORD_FILE, s->checkpoints->saved, e);
}

static void on_resample(UNUSED int fd, UNUSED short what, void *arg)
{
	struct session *s = arg;

	if (!s->checkpoints->writing && (s->checkpoints->recording.dir < 0 || !s->box))
		idleness_sample(&s->checkpoints->idleness, s);
}

void checkpoints_sample(struct session *s)
{

	on_resample(-1, 0, s);
	if (s->box && s->checkpoints->recording.dir < 0)
		timer_start(s->checkpoints->resample, RESAMPLE_MS);
}

static void on_opened(struct operation *op)
{
	struct session *s = op->session;
	struct checkpoints *c = s->checkpoints;

	c->opening = false;
	if (operation_failed(op)) {
		free(c->error);
		c->error = xstrdup(op->error.text);
		control_changed(s, "checkpoints");
		err_wrap(&op->error,
			 "the first checkpoint failed, and is tried again with the next");
	}
	if (!c->unheeded || !s->box)
		op->error = (struct err){ 0 }; /* Whoever waits for it says so. */
	operation_end(op);
}

static void run_opening(struct operation *op)
{
	operation_run(op, on_opened);
}

static void open_with(struct operation *op)
{
	op->session->checkpoints->opening = true;
	operation_queue(op, run_opening, false);
}

/* These wait, and so are for before the loop runs, or after. */
static int await_opening(struct session *s, struct err *e)
{
	while (s->checkpoints->opening)
		helper_pump(s->checkpoints->worker, -1);
	return s->checkpoints->error ? err_set(e, 0, "%s", s->checkpoints->error) : 0;
}

static void await_opening_briefly(struct checkpoints *c, bool unless_slow, int timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;

	while (c->opening && !(unless_slow && c->slow) && clock_left(deadline))
		helper_pump(c->worker, clock_left(deadline));
}

static void await_all(struct checkpoints *c)
{
	while (!STAILQ_EMPTY(&c->operations))
		helper_pump(c->worker, -1);
}

/* Takes `saved`, which is NULL after a failure. */
static int begin(struct session *s, json_t *saved, bool running, struct err *e)
{
	if (!saved)
		return -1;
	struct checkpoints *c = s->checkpoints = xcalloc(1, sizeof *c);

	c->saved = saved;
	c->lineage = s->remembered ? json_incref(json_object_get(s->remembered, "lineage"))
				   : json_array();
	c->resample = evtimer_new(s->loop, on_resample, s);
	c->freeze_timer = evtimer_new(s->loop, operation_overdue, s);
	STAILQ_INIT(&c->operations);
	idleness_load(&c->idleness, saved);
	if (recording_open(&c->recording, s, running, running && !s->resumed, e) < 0 ||
	    (js_bool(saved, "staged") && staged_open(s, running, e) < 0))
		return -1;
	return checkpoints_start_worker(s, running, e);
}

/* With a log, the worker makes checkpoint 0 by itself, and a later start is at the log's end. */
static int take_first_checkpoint(struct session *s, struct err *e)
{
	int log = s->checkpoints->recording.dir;

	/* What is left of a rollback must be done before the agent runs, and before that moment. */
	if (log >= 0 && faccessat(log, LOG_INTENT, F_OK, 0) == 0) {
		open_with(operation_new(s, NULL, JOB_OPEN));
		await_all(s->checkpoints);
	}
	int64_t epoch = log >= 0 && s->resumed ? outer_log_mend_counters(log, 0) : -1;

	if (log >= 0 && s->resumed && epoch < 0)
		return err_set(e, errno, "write the change log");
	struct operation *op = operation_new(s, NULL, JOB_OPEN);

	op->job.reason = log < 0 || s->resumed ? "start" : NULL;
	op->job.label = xstrdup(s->resumed ? "session resumed" : "start of session");
	op->job.epoch = epoch;
	op->job.starting = true;
	s->checkpoints->slow = false;
	open_with(op);
	return 0;
}

static int prepare(struct session *s, struct err *e)
{
	bool staged = s->fork_of || settings_bool(s->settings, "checkpoint.staged");

	if (begin(s,
		  s->resumed ? store_record_load(s->name, e)
			     : store_record_new(s->workspace, staged),
		  true, e) < 0)
		return -1;
	if ((staged && !s->resumed && staged_begin(s, e) < 0) || take_first_checkpoint(s, e) < 0)
		return -1;
	idleness_interrupt(&s->checkpoints->idleness, s);
	return save(s, e);
}

/* With a log, a slow first scan is corrected afterwards for all that the agent does meanwhile. */
static int start(struct session *s, struct err *e)
{
	struct checkpoints *c = s->checkpoints;

	if (c->recording.dir >= 0) {
		await_opening_briefly(c, true, FIRST_SCAN_PATIENCE_MS);
		c->unheeded = c->opening;
	}
	if (!c->unheeded && await_opening(s, e) < 0)
		return err_wrap(e, "the first checkpoint failed, so the command was not started");
	if (s->terminal)
		checkpoints_sample(s);
	return 0;
}

static int reopen(struct session *s, struct err *e)
{
	if (begin(s, store_record_load(s->name, e), false, e) < 0)
		return -1;
	open_with(operation_new(s, NULL, JOB_OPEN));
	return await_opening(s, e);
}

static void on_finished(struct operation *op)
{
	op->session->checkpoints->summary = json_incref(op->reply);
	if (operation_failed(op))
		err_wrap(&op->error, "the changes cannot be listed");
	operation_end(op);
}

static void run_finish(struct operation *op)
{
	idleness_sample(&op->session->checkpoints->idleness, op->session);
	operation_run(op, on_finished);
}

/* If the agent changed nothing, a long first scan is left to whichever command first needs it. */
static bool leaves_first_scan(struct session *s)
{
	struct checkpoints *c = s->checkpoints;

	if (c->recording.dir < 0 || s->resumed)
		return false;
	await_opening_briefly(c, false, LAST_SCAN_PATIENCE_MS);
	return c->opening && log_is_empty(c->recording.dir);
}

static void finish(struct session *s, json_t *summary)
{
	static const char *const members[] = { "authors", "files",    "file_count",
					       "folded",  "left_out", "checkpoint" };
	struct checkpoints *c = s->checkpoints;

	recording_stop(&c->recording);
	user_git_finish(s);
	open_files_finish(s);
	c->unheeded = false;
	if (leaves_first_scan(s)) {
		json_object_update_new(
			summary, json_pack("{s[] si s[]}", "files", "file_count", 0, "left_out"));
		return;
	}
	operation_queue(operation_new(s, NULL, JOB_FINISH), run_finish, false);
	await_all(c);
	/* The worker reads the agent's files, so it has no say in the rest of the summary. */
	for (size_t i = 0; i < COUNT(members); i++)
		json_object_set(summary, members[i], json_object_get(c->summary, members[i]));
	js_drop(&c->summary);
	if (c->setup.real)
		js_set_bool(summary, "staged", true);
	save(s, &(struct err){ 0 });
}

static void close_module(struct session *s)
{
	struct checkpoints *c = s->checkpoints;

	if (!c)
		return;
	bool reviewed = !c->setup.watch;

	checkpoints_stop_worker(s);
	staged_close(s);
	if (c->rolled_back && reviewed)
		save(s, &(struct err){ 0 });
	recording_close(&c->recording);
	event_free(c->resample);
	event_free(c->freeze_timer);
	json_decref(c->saved);
	json_decref(c->changes);
	json_decref(c->list);
	json_decref(c->lineage);
	free(c->error);
	free(mem_take(&s->checkpoints));
}

static json_t *describe_changes(struct session *s)
{
	if (s->checkpoints->changes)
		return json_incref(s->checkpoints->changes);
	return json_pack("{si s[] si si si sb sb}", "from", 0, "files", "file_count", 0, "added", 0,
			 "removed", 0, "partial", true, "starting", true);
}

static json_t *describe_reads(struct session *s)
{
	return recording_reads(&s->checkpoints->recording);
}

json_t *checkpoints_list(struct session *s)
{
	json_t *data = s->checkpoints->list
			       ? json_deep_copy(s->checkpoints->list)
			       : json_pack("{s[] si sb}", "checkpoints", "size", 0, "undo", false),
	       *item;
	size_t i;

	json_array_foreach (json_object_get(data, "checkpoints"), i, item)
		if (memory_exists(s, js_int(item, "id", -1)))
			js_set_bool(item, "memory", true);
	if (s->checkpoints->error)
		json_object_set_new(data, "error", js_text(s->checkpoints->error));
	return data;
}

static const struct topic topics[] = {
	{ "changes", describe_changes, .when_ended = false },
	{ "checkpoints", checkpoints_list, .when_ended = true },
	{ "reads", describe_reads, .when_ended = true },
	{ 0 },
};

static void discard(struct session *s)
{
	upkeep_forget(s->name, &(struct err){ 0 });
}

const struct module checkpoints_module = {
	.ops = checkpoints_ops,
	.topics = topics,
	.prepare = prepare,
	.start = start,
	.finish = finish,
	.reopen = reopen,
	.close = close_module,
	.discard = discard,
};
